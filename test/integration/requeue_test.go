package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/requeue"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// brittleJob returns a Job of 1-GPU pods that one counted failure ends.
func brittleJob(name string, size int32, options ...with.PodOption) *batchv1.Job {
	job := with.NewJob(name, size, append(options, with.GPUs(1))...)
	job.Spec.BackoffLimit = new(int32(0))
	return job
}

var jobSets = schema.GroupVersionResource{Group: "jobset.x-k8s.io", Version: "v1alpha2", Resource: "jobsets"}

// inJobSet makes a JobSet whose spec has these fields, in YAML's flow style. What it returns gives a Job to it.
func inJobSet(t *testing.T, c *harness.Cluster, name, spec string) func(*batchv1.Job) {
	t.Helper()
	c.Apply(schemalessCRD(jobSets, "JobSet", "Namespaced", "{}"))
	c.Apply(fmt.Sprintf("{apiVersion: %s, kind: JobSet, metadata: {name: %s}, spec: {%s}}", jobSets.GroupVersion(), name, spec))
	set, err := c.Dynamic.Resource(jobSets).Namespace(metav1.NamespaceDefault).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return func(job *batchv1.Job) {
		job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())}
	}
}

func jobFails(c *harness.Cluster, job *batchv1.Job) bool {
	c.Refresh(job)
	return slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool { return condition.Type == batchv1.JobFailureTarget })
}

func TestAnEvictedJobIsRequeued(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs))
	c.Queue("team")
	onDisruption := func(action batchv1.PodFailurePolicyAction) func(*batchv1.Job) {
		return func(job *batchv1.Job) {
			job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{Action: action,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: v1.DisruptionTarget}}}}}
		}
	}
	ownedBy := func(apiVersion, kind, name string) func(*batchv1.Job) {
		return func(job *batchv1.Job) {
			job.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: "owner", Controller: new(true)}}
		}
	}
	const requeued = "Its Job is requeued"
	inGang, asItIs := []with.PodOption{with.MinMember(2)}, func(*batchv1.Job) {}
	jobs := map[string]struct {
		options []with.PodOption
		edit    func(*batchv1.Job)
		event   string
	}{
		"indexed":  {inGang, asItIs, requeued},
		"plain":    {inGang, func(job *batchv1.Job) { job.Spec.CompletionMode = nil }, requeued},
		"perindex": {inGang, func(job *batchv1.Job) { job.Spec.BackoffLimit, job.Spec.BackoffLimitPerIndex = nil, new(int32(0)) }, requeued},
		"nograce":  {inGang, func(job *batchv1.Job) { job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(0)) }, requeued},
		"saves":    {append(inGang, with.ExitAfter(time.Hour)), func(job *batchv1.Job) { job.Spec.PodReplacementPolicy = new(batchv1.Failed) }, requeued},
		"ignores":  {inGang, onDisruption(batchv1.PodFailurePolicyActionIgnore), requeued},
		"cron":     {inGang, ownedBy("batch/v1", "CronJob", "nightly"), requeued},
		"queued":   {[]with.PodOption{with.Queue("team")}, asItIs, requeued},
		"fails":    {inGang, onDisruption(batchv1.PodFailurePolicyActionFailJob), "says FailJob for disruptions"},
		"counts":   {inGang, onDisruption(batchv1.PodFailurePolicyActionCount), "says Count for disruptions"},
		"jobset":   {inGang, inJobSet(t, c, "brittle", ""), requeued},
		"restarts": {inGang, inJobSet(t, c, "patient", "failurePolicy: {maxRestarts: 3}"), "its JobSet decides"},
		"orphan":   {inGang, ownedBy("jobset.x-k8s.io/v1alpha2", "JobSet", "gone"), "its JobSet decides"},
		"badowner": {inGang, ownedBy("jobset.x-k8s.io/v1alpha2", "JobSet", "no/name"), "its JobSet decides"},
		"lone":     {nil, asItIs, "Preempted"},
	}
	c.Node("n", with.GPUs(2*len(jobs)))
	c.Start()
	objects := map[string]*batchv1.Job{}
	for name, job := range jobs {
		objects[name] = brittleJob(name, 2, job.options...)
		job.edit(objects[name])
		c.Create(objects[name])
	}
	c.Binds("", 2*len(jobs))

	c.Pod("urgent", with.GPUs(2*len(jobs)), with.Priority(10))
	c.Until("the Job that saves its work is told to stop", func() bool { return len(c.Placed("saves")) == 0 })
	for _, pod := range c.Find("saves") {
		require.NoError(t, c.Sandbox.Kubelet.Finish(t.Context(), pod, v1.PodSucceeded))
	}
	c.Binds("urgent", 1)
	for name, job := range jobs {
		c.Reports(name, job.event)
		if job.event != requeued {
			c.Until(name+" fails", func() bool { return jobFails(c, objects[name]) })
		}
	}
	c.Finish("urgent")
	for name, job := range jobs {
		if object := objects[name]; job.event == requeued {
			c.Binds(name, 2)
			c.Until(name+" has seen its new pods run", func() bool { return !jobFails(c, object) && *object.Status.Ready == 2 })
			assert.Zero(t, object.Status.Failed, name)
			assert.Zero(t, object.Status.Succeeded, name)
		}
	}
}

func TestRequeueingCanBeOff(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs))
	c.Node("n", with.GPUs(2))
	c.Start(harness.Args("GPUPreemption", "dryRun: true"))
	job := brittleJob("train", 2, with.MinMember(2))
	c.Create(job)
	c.Binds("train", 2)
	c.Pod("urgent", with.GPUs(1), with.Priority(10))
	c.Reports("train", "WouldBeEvicted")
	for _, pod := range c.Find("train") {
		assert.True(t, requeue.Tracked(pod), "a dry run leaves the finalizer")
	}
	c.Stop()
	c.Start(harness.Args("GPUPreemption", "requeueJobs: false"))
	c.Until("the Job fails", func() bool { return jobFails(c, job) })

	c.Stop()
	c.Remove("urgent")
	role, rights := shippedRights(t)
	onJobs := rights["list,watch jobs.batch"]
	role.Rules = nil
	_, err := c.Client.RbacV1().ClusterRoles().Update(t.Context(), role, metav1.UpdateOptions{})
	require.NoError(t, err)
	c.Until("the right is gone", func() bool { return !schedulerMay(t, c, onJobs) })
	c.Start()
	job = brittleJob("later", 2, with.MinMember(2))
	c.Create(job)
	c.Binds("later", 2)
	c.Pod("again", with.GPUs(1), with.Priority(10))
	c.Until("the Job fails without the right", func() bool { return jobFails(c, job) })
	assert.Equal(t, 1, strings.Count(c.Log(), "requeueing"))
}

// The earlier leader ended just before its first deletion in one gang, and just after it in another.
func TestANewLeaderFinishesARequeueOrTakesItBack(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs))
	c.Node("n", with.GPUs(4))
	c.Start()
	spared, broken := brittleJob("spared", 2, with.MinMember(2)), brittleJob("broken", 2, with.MinMember(2))
	c.Create(spared, broken)
	c.Binds("", 4)
	c.Stop()
	for _, pod := range c.Find("") {
		patch := fmt.Appendf(nil, `{"metadata":{"finalizers":null,"annotations":{%q:%q}},"status":{"conditions":[
			{"type":"DisruptionTarget","status":"True","message":"muster: Preempted. Its gang goes whole.","lastTransitionTime":%q}]}}`,
			v1alpha1.RequeuedAnnotation, pod.UID, metav1.Now().ToUnstructured())
		_, err := c.Client.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		require.NoError(t, err)
	}
	c.Delete(c.Find("broken")[0].DeepCopy())

	c.Start()
	c.Evicts(2)
	c.Binds("broken", 2)
	assert.False(t, jobFails(c, broken))
	c.Until("the other gang is as it was", func() bool {
		return !slices.ContainsFunc(c.Find("spared"), func(pod *v1.Pod) bool { return gang.Evicted(pod) || !requeue.Tracked(pod) })
	})
	c.Finish("spared")
	c.Until("its Job counts both pods", func() bool { return !jobFails(c, spared) && spared.Status.Succeeded == 2 })
}
