package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/utils/clock"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/pkg/scheduler/quotagate"
	"muster.dev/muster/test/harness"
)

func quotaGPUs(count int) with.Amount { return with.Resource("requests."+with.GPU, fmt.Sprint(count)) }

// gatedCluster runs the gate alone, with the scheduler's rights and pod informer.
type gatedCluster struct {
	*harness.Cluster
	t    *testing.T
	gate *quotagate.Gate
	stop func()
}

func newGatedCluster(t *testing.T) *gatedCluster {
	return &gatedCluster{Cluster: harness.New(t, harness.Controllers(controlplane.ResourceQuotas)), t: t}
}

func (c *gatedCluster) startGate() {
	config, err := clientcmd.BuildConfigFromFlags("", c.Sandbox.SchedulerKubeconfig)
	require.NoError(c.t, err)
	client := kubernetes.NewForConfigOrDie(config)
	informers := scheduler.NewInformerFactory(client, 0, nil)
	c.gate, err = quotagate.New(client, dynamic.NewForConfigOrDie(config), informers)
	require.NoError(c.t, err)
	ctx, cancel := context.WithCancel(c.t.Context())
	informers.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { c.gate.Run(ctx) })
	c.stop = func() {
		cancel()
		running.Wait()
		informers.Shutdown()
	}
	c.t.Cleanup(c.stop)
}

// refused asks whether the policy would refuse such a pod.
func (c *gatedCluster) refused(options ...with.PodOption) bool {
	c.t.Helper()
	pod := with.NewPod("trial", options...)
	_, err := c.Client.CoreV1().Pods(pod.Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		require.ErrorContains(c.t, err, "is not yet admitted to ResourceQuota")
	}
	return err != nil
}

// lets waits until the policy lets the pods of the groups "+name" in, and refuses those of "-name".
func (c *gatedCluster) lets(groups string, options ...with.PodOption) {
	c.t.Helper()
	c.Until("the policy's answers are "+groups, func() bool {
		return !slices.ContainsFunc(strings.Fields(groups), func(group string) bool {
			return c.refused(append([]with.PodOption{with.Gang(group[1:]), with.Owner("Job", "j")}, options...)...) != (group[0] == '-')
		})
	})
}

func TestTwoJobsAndQuotaForOneBothComplete(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Controllers(controlplane.Jobs, controlplane.ResourceQuotas))
	c.Nodes("n", 2, with.GPUs(8))
	quota := c.Quota("default", "gpus", quotaGPUs(4))
	c.Start()
	c.Until("the quota is gated", func() bool {
		c.Refresh(quota)
		return metav1.HasAnnotation(quota.ObjectMeta, v1alpha1.AdmittedGroupsAnnotation)
	})
	// The Jobs come before their groups, and the first has more completions than its minimum.
	first := with.NewJob("a", 4, with.GPUs(1), with.Gang("a"), with.RunFor(time.Second))
	first.Spec.Completions = new(int32(6))
	second := with.NewJob("b", 4, with.GPUs(1), with.Gang("b"), with.RunFor(time.Second))
	c.Create(first, second)
	c.Reports("b", "FailedCreate", "not yet admitted", "gpus")
	c.Group("a", 4, with.GPUs(4))
	c.Group("b", 4, with.GPUs(4))
	c.Reports("b", "WaitingForResourceQuota")
	for _, job := range []*batchv1.Job{first, second} {
		// A Job that is refused for long tries again only once a minute.
		c.Within(time.Minute+harness.Patience, job.Name+" completes", func() bool {
			c.Refresh(job)
			return job.Status.CompletionTime != nil
		})
	}
	assert.Empty(t, c.Evicted(""))
}

func TestQuotaGateAdmitsInTurn(t *testing.T) {
	t.Parallel()
	c := newGatedCluster(t)
	c.Quota("default", "gpus", quotaGPUs(6))
	c.lets("+unknown")
	c.Pod("plain", with.GPUs(1))
	c.Group("a-huge", 7, with.GPUs(7))
	first := c.Group("b", 4, with.GPUs(4))
	c.Group("c", 4, with.Resource("requests."+with.GPU, "4"))
	c.Group("d", 2, with.Resource("limits."+with.GPU, "2"))
	c.Group("no-resources", 4)
	c.Group("no-minimum", 0, with.GPUs(100))
	c.startGate()

	c.lets("-a-huge +b -c -d +no-resources +no-minimum -unknown -no")
	assert.False(t, c.refused(with.Gang("c")), "a bare pod has nobody to retry it")
	assert.False(t, c.refused(with.Gang("unknown"), with.MinMember(2), with.Owner("Job", "j")), "a gang of labels has no group")
	assert.False(t, c.refused(with.Owner("Job", "j")))
	c.Reports("a-huge", "never fit", "gpus", "needs 7 requests.nvidia.com/gpu", "quota is 6")
	c.Reports("c", "gpus", "needs 4 more requests.nvidia.com/gpu", "of 6, 1 are used and 4 are kept")

	c.Pods("b", 3, with.GPUs(1), with.Gang("b"), with.Owner("Job", "b"))
	c.Remove("plain")
	c.lets("+b -c +d")
	c.Reports("d", "AdmittedToResourceQuota")

	c.Remove("b")
	c.Patch(first, `{"status": {"phase": "Finished"}}`, "status")
	c.lets("+b +c +d")
	c.Quiet(harness.Moment)
	assert.Len(t, c.Events("a-huge"), 1)
}

func TestQuotaGateRemembersAdmissions(t *testing.T) {
	t.Parallel()
	c := newGatedCluster(t)
	c.Quota("default", "gpus", quotaGPUs(4))
	c.Pod("plain", with.GPUs(1))
	older := c.Group("a", 4, with.GPUs(4))
	younger := c.Group("b", 3, with.GPUs(3))
	c.startGate()
	c.lets("-a +b")

	c.stop()
	c.Remove("plain")
	c.Group("late", 1)
	c.startGate()
	c.lets("-a +b +late")

	c.stop()
	c.Delete(younger)
	c.Group("b", 3, with.GPUs(3))
	c.startGate()
	c.lets("+a -b")

	c.Delete(older)
	c.lets("-a +b")
}

func TestQuotaGateWithSeveralQuotas(t *testing.T) {
	t.Parallel()
	c := newGatedCluster(t)
	c.Quota("default", "gpus", quotaGPUs(4))
	count := c.Quota("default", "count", with.Resource(v1.ResourcePods, "3"))
	secrets := c.Quota("default", "secrets", with.Resource(v1.ResourceSecrets, "3"))
	c.Group("a", 4, with.GPUs(4))
	second := c.Group("b", 2, with.GPUs(4))
	c.Group("elsewhere", 9, with.GPUs(9), with.Namespace("free"))
	c.startGate()
	c.lets("-a +b")
	c.lets("+elsewhere", with.Namespace("free"))
	c.Refresh(secrets)
	assert.Empty(t, secrets.Annotations, "a quota that limits no pod is left alone")

	c.Delete(second)
	c.Patch(count, `{"spec": {"hard": {"pods": null, "services": "1"}}}`)
	c.lets("+a")
	c.Refresh(count)
	assert.Empty(t, count.Annotations)

	twoGPUs := v1.ResourceList(with.GPUs(2))
	assert.Empty(t, c.gate.Shortage("default", twoGPUs))
	c.Pod("plain", with.GPUs(3))
	c.Until("the quota is short", func() bool { return c.gate.Shortage("default", twoGPUs) != "" })
	assert.Equal(t, "ResourceQuota gpus has no room for another pod: 3 of 4 requests.nvidia.com/gpu used", c.gate.Shortage("default", twoGPUs))
	assert.Empty(t, c.gate.Shortage("default", v1.ResourceList(with.GPUs(1))))
	assert.Empty(t, c.gate.Shortage("free", twoGPUs))
}

func priorityClassScope(operator v1.ScopeSelectorOperator, classes ...string) *v1.ScopeSelector {
	return &v1.ScopeSelector{MatchExpressions: []v1.ScopedResourceSelectorRequirement{
		{ScopeName: v1.ResourceQuotaScopePriorityClass, Operator: operator, Values: classes},
	}}
}

func inPriorityClass(name string) with.PodFunc {
	return func(pod *v1.Pod) { pod.Spec.PriorityClassName = name }
}

func TestQuotaGateFindsOutWhichScopeAGroupIsIn(t *testing.T) {
	t.Parallel()
	c := newGatedCluster(t)
	const low, high = "system-cluster-critical", "system-node-critical"
	for _, class := range []string{low, high} {
		quota := c.Quota("default", class+"-gpus", quotaGPUs(4))
		c.Patch(quota, fmt.Sprintf(`{"spec": {"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [%q]}]}}}`, class))
	}
	c.Group("a", 2, with.GPUs(4))
	c.Group("b", 2, with.GPUs(4))
	c.startGate()
	c.lets("+a -b", inPriorityClass(low))
	c.lets("+a -b", inPriorityClass(high))
	c.lets("+a +b")
	c.Reports("b", "if the quota's scopes cover")

	c.Pods("a", 2, with.GPUs(2), with.Gang("a"), with.Owner("Job", "a"), inPriorityClass(low))
	c.lets("+b", inPriorityClass(high))
	c.lets("-b", inPriorityClass(low))
}

// The policy has scopes written out in CEL, which must agree with the API server's own.
func TestQuotaPolicyReadsScopesAsKubernetesDoes(t *testing.T) {
	t.Parallel()
	c := newGatedCluster(t)
	term := v1.PodAffinityTerm{TopologyKey: "zone"}
	byName, bySelector := term, term
	byName.Namespaces, bySelector.NamespaceSelector = []string{"other"}, &metav1.LabelSelector{}
	required := func(term v1.PodAffinityTerm) v1.PodAffinity {
		return v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{term}}
	}
	preferred := func(term v1.PodAffinityTerm) v1.PodAffinity {
		return v1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}}}
	}
	kinds := []with.PodFunc{
		func(*v1.Pod) {},
		func(pod *v1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(60)) },
		func(pod *v1.Pod) { pod.Spec.Containers[0].Resources = v1.ResourceRequirements{} },
		inPriorityClass("system-node-critical"),
		inPriorityClass("system-cluster-critical"),
	}
	for _, rule := range []v1.PodAffinity{required(term), required(byName), required(bySelector), preferred(term), preferred(bySelector)} {
		kinds = append(kinds,
			func(pod *v1.Pod) { pod.Spec.Affinity = &v1.Affinity{PodAffinity: &rule} },
			func(pod *v1.Pod) { pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: new(v1.PodAntiAffinity(rule))} })
	}
	evaluator := core.NewPodEvaluator(nil, clock.RealClock{})
	for i, spec := range []v1.ResourceQuotaSpec{
		{},
		{Scopes: []v1.ResourceQuotaScope{v1.ResourceQuotaScopeTerminating}},
		{Scopes: []v1.ResourceQuotaScope{v1.ResourceQuotaScopeBestEffort}},
		{Scopes: []v1.ResourceQuotaScope{v1.ResourceQuotaScopeNotTerminating, v1.ResourceQuotaScopeNotBestEffort}},
		{Scopes: []v1.ResourceQuotaScope{v1.ResourceQuotaScopePriorityClass}},
		{Scopes: []v1.ResourceQuotaScope{v1.ResourceQuotaScopeCrossNamespacePodAffinity}},
		{ScopeSelector: priorityClassScope(v1.ScopeSelectorOpIn, "system-node-critical", "")},
		{ScopeSelector: priorityClassScope(v1.ScopeSelectorOpNotIn, "system-node-critical")},
		{ScopeSelector: priorityClassScope(v1.ScopeSelectorOpExists)},
		{ScopeSelector: priorityClassScope(v1.ScopeSelectorOpDoesNotExist), Scopes: []v1.ResourceQuotaScope{v1.ResourceQuotaScopeNotTerminating}},
	} {
		quota := with.NewQuota(fmt.Sprint("scope", i), "q", with.Resource(v1.ResourcePods, "9"))
		quota.Annotations = map[string]string{v1alpha1.AdmittedGroupsAnnotation: "*,!waiting"}
		quota.Spec.Scopes, quota.Spec.ScopeSelector = spec.Scopes, spec.ScopeSelector
		c.Create(quota)
		c.Until("the quota is in force", func() bool { c.Refresh(quota); return len(quota.Status.Used) > 0 })
		for _, kind := range kinds {
			covered, err := evaluator.Matches(quota, with.NewPod("pod", kind))
			require.NoError(t, err)
			c.lets(map[bool]string{true: "-waiting +wait", false: "+waiting"}[covered], kind, with.Namespace(quota.Namespace))
		}
	}
}
