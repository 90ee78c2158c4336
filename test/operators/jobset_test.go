package operators

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"muster.dev/muster/pkg/sandbox/with"
)

const (
	byAttempt = "muster.dev/gang-by: 'jobset.sigs.k8s.io/jobset-name,jobset.sigs.k8s.io/restart-attempt'"
	byStage   = "muster.dev/gang-by: 'jobset.sigs.k8s.io/jobset-name,jobset.sigs.k8s.io/restart-attempt,jobset.sigs.k8s.io/replicatedjob-name'"
)

// replicatedJob is one Job of a JobSet. Its texts are fields in YAML's flow style.
type replicatedJob struct {
	name                        string
	pods, minimum, backoffLimit int
	annotations, more           string
}

// jobSetOf makes the JobSet "set". spec is a line of YAML.
func jobSetOf(spec string, jobs ...replicatedJob) string {
	var manifest strings.Builder
	fmt.Fprintf(&manifest, "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nmetadata: {name: set}\nspec:\n  %s\n  replicatedJobs:", spec)
	for _, job := range jobs {
		fmt.Fprintf(&manifest, `
  - name: %s
    %s
    template:
      spec:
        parallelism: %d
        completions: %[3]d
        backoffLimit: %d
        template:
          metadata:
            labels: {muster.dev/min-member: "%d"}
            annotations: {%s}
          spec: {restartPolicy: Never, %s}
`, job.name, job.more, job.pods, job.backoffLimit, job.minimum, job.annotations, podSpec("main", "v1"))
	}
	return manifest.String()
}

// driverAndWorkers is one gang of three in two Jobs.
func driverAndWorkers(spec string, backoffLimit int, annotations string) string {
	return jobSetOf(spec,
		replicatedJob{name: "driver", pods: 1, minimum: 3, backoffLimit: backoffLimit, annotations: annotations},
		replicatedJob{name: "workers", pods: 2, minimum: 3, backoffLimit: backoffLimit, annotations: annotations})
}

func TestJobSet(t *testing.T) {
	t.Parallel()
	const restarts = "failurePolicy: {maxRestarts: 5}"
	c := newCluster(t, 2, jobSet)
	set := c.submit(driverAndWorkers(restarts, 0, byAttempt))
	c.startsWhole("set", 3)
	c.yieldsAndResumes("set", 3)
	c.reaches(set, "1", "restarts")
	c.restartsAfterLostMember("set", "set-workers", 3)
	c.reaches(set, "2", "restarts")

	// Only a suspended JobSet's templates can be changed, and only in a few fields.
	c.Patch(set, `{"spec": {"suspend": true}}`)
	c.Until("its pods are gone", func() bool { return len(c.Find("set")) == 0 })
	c.submit(driverAndWorkers(restarts, 0, byAttempt+", example.com/revision: second"))
	c.Patch(set, `{"spec": {"suspend": false}}`)
	c.Binds("set", 3)
	assert.Equal(t, "second", c.Find("set")[0].Annotations["example.com/revision"])
	c.leavesNothing(set)
}

func TestJobSetWithNoFailurePolicySurvivesAnEviction(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, jobSet)
	set := c.submit(driverAndWorkers("", 0, byAttempt))
	c.Binds("set", 3)
	c.yieldsAndResumes("set", 3)
	c.Finish("set")
	c.reports(set, "Completed")
}

func TestJobSetScales(t *testing.T) {
	t.Parallel()
	sized := func(pods int) string {
		return jobSetOf("", replicatedJob{name: "workers", pods: pods, minimum: 3, backoffLimit: 3, annotations: byAttempt})
	}
	c := newCluster(t, 3, jobSet)
	c.submit(sized(3))
	c.Binds("set", 3)
	c.grows("set", func() { c.submit(sized(4)) })
	c.shrinks("set", 2, func() { c.submit(sized(2)) })
	// The template cannot be changed, so its minimum is still 3.
	c.replacesLostMember("set", "set-workers", 2)
}

func TestJobSetRetriesAPodAfterASiblingJobHasFinished(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, jobSet)
	set := c.submit(driverAndWorkers("", 3, byAttempt))
	c.Binds("set", 3)
	c.Finish("set-driver")
	c.Fail("set-workers-0-1")
	c.Binds("set-workers", 2)
	c.Pod("other", with.GPUs(8), with.Priority(1000)) // takes the driver's node
	c.Binds("other", 1)
	c.yieldsAndResumes("set-workers", 2)
	c.Finish("set-workers")
	c.reports(set, "Completed")
}

func TestJobSetWithStages(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]struct{ spec, job string }{
		"dependsOn": {job: "dependsOn: [{name: fetch, status: Ready}]"},
		"InOrder":   {spec: "startupPolicy: {startupPolicyOrder: InOrder}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 2, jobSet)
			c.submit(jobSetOf(order.spec,
				replicatedJob{name: "fetch", pods: 1, minimum: 1, annotations: byStage},
				replicatedJob{name: "train", pods: 2, minimum: 2, annotations: byStage, more: order.job}))
			c.Binds("set-fetch", 1)
			c.startsWhole("set-train", 2)
		})
	}
}

func TestJobSetStaysInOneRack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, jobSet)
	c.addNodes(2, with.Label("rack", "a"))
	c.addNodes(2, with.Label("rack", "b"))

	// With JobSet's own setting, only the first pod is made.
	exclusive := c.submit(strings.Replace(jobSetOf("", replicatedJob{name: "workers", pods: 2, minimum: 2, annotations: byAttempt}),
		"{name: set}", "{name: exclusive, annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}", 1))
	c.Says("exclusive", "WaitingForGang")
	c.Waits("exclusive")
	require.Len(t, c.Find("exclusive"), 1)
	c.Delete(exclusive)

	c.submit(driverAndWorkers("", 0, byAttempt+", muster.dev/required-topology: rack"))
	c.Waits("set")
	c.addNodes(1, with.Label("rack", "b"))
	c.Binds("set", 3)
	assert.Equal(t, []string{"n2", "n3", "n4"}, c.Placed("set"))
}
