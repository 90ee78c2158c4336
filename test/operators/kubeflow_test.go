package operators

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// pyTorchJob has a master and workers.
type pyTorchJob struct {
	name    string
	workers int
	image   string
	// restartPolicy is OnFailure if empty.
	restartPolicy string
	// runPolicy has fields, in YAML's flow style. So has metadata, for the pod templates.
	runPolicy, metadata string
}

func (j pyTorchJob) String() string {
	return fmt.Sprintf(`
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: %s}
spec:
  runPolicy: {%s}
  pytorchReplicaSpecs:
    Master: {replicas: 1, restartPolicy: %s, template: {metadata: {%s}, spec: {%s}}}
    Worker: {replicas: %d, restartPolicy: %[3]s, template: {metadata: {%[4]s}, spec: {%[5]s}}}
`, j.name, j.runPolicy, cmp.Or(j.restartPolicy, "OnFailure"), j.metadata, podSpec("pytorch", cmp.Or(j.image, "v1")), j.workers)
}

// withEachGangScheduler runs a test once for each value of an operator's setting.
func withEachGangScheduler(t *testing.T, o operator, values []string, test func(*testing.T, operator)) {
	t.Parallel()
	for _, value := range values {
		t.Run(cmp.Or(value, "labels"), func(t *testing.T) {
			t.Parallel()
			test(t, o.with(value))
		})
	}
}

// Any name but volcano makes the groups of scheduler-plugins.
var kubeflowSchedulers = []string{"volcano", "muster"}

func TestPyTorchJob(t *testing.T) {
	withEachGangScheduler(t, trainingOperator, kubeflowSchedulers, func(t *testing.T, o operator) {
		c := newCluster(t, 2, o)
		job := c.submit(pyTorchJob{name: "bert", workers: 2}.String())
		c.startsWhole("bert", 3)
		c.reports(job, "Running")
		c.yieldsAndResumes("bert", 3)
		c.replacesLostMember("bert", "bert-worker", 3)
		c.grows("bert", func() { c.submit(pyTorchJob{name: "bert", workers: 3}.String()) })
		c.shrinks("bert", 3, func() { c.submit(pyTorchJob{name: "bert", workers: 2}.String()) })

		// A new template is only for new pods, which a suspension brings.
		c.submit(pyTorchJob{name: "bert", workers: 2, image: "v2", runPolicy: "suspend: true"}.String())
		c.Until("its pods are gone", func() bool { return len(c.Find("bert")) == 0 })
		c.submit(pyTorchJob{name: "bert", workers: 2, image: "v2", runPolicy: "suspend: false"}.String())
		c.runsImage("bert", 3, "v2")
		c.reports(job, "Running")
		c.leavesNothing(job)
	})
}

func TestPyTorchJobThatNeverRestartsFailsWhenEvicted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, trainingOperator.with("muster"))
	job := c.submit(pyTorchJob{name: "bert", workers: 1, restartPolicy: "Never"}.String())
	c.reports(job, "Running")
	c.Pod("urgent", with.GPUs(8), with.Priority(1000))
	c.reports(job, "Failed")
}

func TestPyTorchMasterIsNeitherLeftOutNorSpare(t *testing.T) {
	withEachGangScheduler(t, trainingOperator, kubeflowSchedulers, func(t *testing.T, o operator) {
		c := newCluster(t, 0, o)
		c.submit(pyTorchJob{name: "bert", workers: 3, runPolicy: "schedulingPolicy: {minAvailable: 2}"}.String())
		c.Until("its pods exist", func() bool { return len(c.Find("bert")) == 4 })
		// The operator makes its pods in any order. Now the master is the youngest.
		c.Says("bert", "no nodes")
		c.Stays(time.Second, "a second passes", func() bool { return len(c.Find("bert")) == 4 })
		c.Remove("bert-master")
		c.Until("the master is back", func() bool { return len(c.Find("bert-master")) == 1 })
		c.addNodes(2)
		c.Binds("bert", 2)
		master := c.Sandbox.Placed("bert-master")
		assert.Len(t, master, 1)

		c.addNodes(2)
		c.Binds("bert", 4)
		c.Pods("urgent", 2, with.GPUs(8), with.Priority(1000))
		c.Binds("urgent", 2)
		c.Evicts(2)
		c.stillRun(master)
	})
}

func TestPyTorchJobsTakeTurnsOnAResourceQuota(t *testing.T) {
	withEachGangScheduler(t, trainingOperator, kubeflowSchedulers, func(t *testing.T, o operator) {
		c := newCluster(t, 8, o)
		c.Quota("default", "gpus", with.Resource("requests.nvidia.com/gpu", "32"))
		jobs := map[string]*unstructured.Unstructured{}
		for _, name := range []string{"a", "b"} {
			jobs[name] = c.submit(pyTorchJob{name: name, workers: 3}.String())
		}
		first, second := "a", "b"
		c.Until("one job runs whole", func() bool { return len(c.Placed(first)) == 4 || len(c.Placed(second)) == 4 })
		if len(c.Placed(second)) == 4 {
			first, second = second, first
		}
		c.Stays(harness.Moment, "the other has no pod", func() bool { return len(c.Find(second)) == 0 })
		c.Finish(first)
		c.reports(jobs[first], "Succeeded")
		c.Binds(second, 4)
	})
}

func TestPyTorchJobsAreChargedToTheirQueues(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, trainingOperator.with("volcano"))
	c.Queue("labelled", with.Limit(8))
	c.volcanoQueue("named", "weight: 1, capability: {nvidia.com/gpu: 16}")
	c.awaitVolcanoQueue("named")
	c.submit(pyTorchJob{name: "a", workers: 1, metadata: "labels: {muster.dev/queue: labelled}"}.String())
	c.Says("a", "labelled")
	c.submit(pyTorchJob{name: "b", workers: 1, runPolicy: "schedulingPolicy: {queue: named}"}.String())
	c.Binds("b", 2)
	assert.Regexp(t, "^named/", c.Find("b")[0].Annotations[v1alpha1.ChargedQueueAnnotation])
}

// Each refusal doubles the operator's delay. After this many it is 80 s, and the test's patience is less.
func TestPyTorchJobStartsAsSoonAsItsGroupIsAdmitted(t *testing.T) {
	const refusals = 15
	t.Parallel()
	c := newCluster(t, 4, trainingOperator.with("muster"))
	c.Quota("default", "gpus", with.Resource("requests.nvidia.com/gpu", "16"))
	const needs = "schedulingPolicy: {minResources: {nvidia.com/gpu: 16}}"
	first := c.submit(pyTorchJob{name: "a", workers: 1, runPolicy: needs}.String())
	c.Binds("a", 2)
	second := c.submit(pyTorchJob{name: "b", workers: 1, runPolicy: needs}.String())
	c.Reports("b", "FailedCreatePod", "not yet admitted")
	for try := range refusals {
		c.Patch(second, fmt.Sprintf(`{"metadata": {"labels": {"try": "%d"}}}`, try)) // has it try again at once
		c.Stays(500*time.Millisecond, "the second job has no pod", func() bool { return len(c.Find("b")) == 0 })
	}
	c.Delete(first)
	c.Binds("b", 2)
}

func TestPyTorchJobHasItsGroupsPriorityOnlyForAListedClass(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, trainingOperator.with("volcano"))
	for _, class := range []string{"listed", "unlisted"} {
		c.Apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: " + class + "}, value: 100}")
	}
	c.Pods("low", 2, with.GPUs(8))
	c.Binds("low", 2)
	c.submit(pyTorchJob{name: "a", workers: 1, runPolicy: "schedulingPolicy: {priorityClass: unlisted}"}.String())
	c.waitsWhole("a", 2)
	c.Reports("a", "unlisted", "ignored")
	assert.Empty(t, c.Evicted(""))
	c.submit(pyTorchJob{name: "b", workers: 1, runPolicy: "schedulingPolicy: {priorityClass: listed}"}.String())
	c.Binds("b", 2)
}

func TestPyTorchJobThatStaysBrokenIsRestarted(t *testing.T) {
	withEachGangScheduler(t, trainingOperator, kubeflowSchedulers, func(t *testing.T, o operator) {
		c := newCluster(t, 3, o)
		job := c.submit(pyTorchJob{name: "bert", workers: 2, metadata: "annotations: {muster.dev/restart-after: 3s}"}.String())
		c.reports(job, "Running")
		c.Binds("bert", 3)
		c.restartsAfterLostMember("bert", "bert-worker", 3)
		c.Finish("bert")
		c.reports(job, "Succeeded")
	})
}
