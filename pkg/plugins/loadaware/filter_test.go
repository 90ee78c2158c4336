package loadaware

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/load"
)

const (
	gibibyte = 1 << 30
	cpu80    = `thresholds: {cpu: 80}`
)

// Readings cover the minute before taken.
var (
	taken    = time.Date(2026, 1, 1, 12, 0, 0, 500e6, time.UTC)
	longAgo  = taken.Add(-time.Hour)
	unplaced time.Time
)

// newNode has 10 CPUs and 10Gi.
func newNode(annotations map[string]string, pods ...*v1.Pod) fwk.NodeInfo {
	info := framework.NewNodeInfo(pods...)
	info.SetNode(&v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node", Annotations: annotations},
		Status: v1.NodeStatus{
			Capacity:    v1.ResourceList{v1.ResourceCPU: resource.MustParse("10"), v1.ResourceMemory: resource.MustParse("10Gi")},
			Allocatable: v1.ResourceList{v1.ResourceCPU: resource.MustParse("9"), v1.ResourceMemory: resource.MustParse("9Gi")},
		},
	})
	return info
}

func newPod(name, cpu string, placed time.Time) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu)}}}}},
	}
	if !placed.IsZero() {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(placed.Truncate(time.Second))}}
	}
	return pod
}

func using(millicores, bytes float64) load.Readings {
	return load.Readings{"node": {{Used: millicores, Taken: taken, Window: time.Minute}, {Used: bytes, Taken: taken, Window: time.Minute}}}
}

func newPlugin(t *testing.T, text string, readings load.Readings) *Plugin {
	t.Helper()
	args := &config.LoadAwareArgs{}
	require.NoError(t, config.Decode(&runtime.Unknown{Raw: []byte(text)}, args, field.NewPath("args")))
	return &Plugin{limits: load.NewLimits(args), filters: args.Filters(), readings: func() load.Readings { return readings }}
}

func TestFilter(t *testing.T) {
	const above80 = "node(s) had cpu load above 80%"
	annotated := func(key, value string) fwk.NodeInfo { return newNode(map[string]string{key: value}) }
	besides := func(placed time.Time) fwk.NodeInfo { return newNode(nil, newPod("other", "2", placed)) }
	for name, test := range map[string]struct {
		args     string
		readings load.Readings
		node     fwk.NodeInfo
		want     string
	}{
		"at the threshold":       {cpu80, using(8000, 0), newNode(nil), ""},
		"above the threshold":    {cpu80, using(8001, 0), newNode(nil), above80},
		"no limit on memory":     {cpu80, using(0, 10*gibibyte), newNode(nil), ""},
		"memory":                 {`thresholds: {memory: 50}`, using(0, 6*gibibyte), newNode(nil), "node(s) had memory load above 50%"},
		"just enough free":       {`minFree: {cpu: 500m}`, using(9500, 0), newNode(nil), ""},
		"too little free":        {`minFree: {cpu: 500m}`, using(9501, 0), newNode(nil), "node(s) had cpu load that leaves less than 500m free"},
		"too little memory free": {`minFree: {memory: 2Gi}`, using(0, 9*gibibyte), newNode(nil), "node(s) had memory load that leaves less than 2Gi free"},
		"no reading":             {cpu80, nil, newNode(nil, newPod("other", "9", unplaced)), ""},
		"only a memory reading":  {`minFree: {cpu: 20}`, load.Readings{"node": {load.Memory: {Taken: taken}}}, besides(unplaced), ""},

		"a pod that shows in the reading":  {cpu80, using(7000, 0), besides(taken.Add(-61 * time.Second)), ""},
		"a pod placed as the window opens": {cpu80, using(7000, 0), besides(taken.Add(-time.Minute)), above80},
		"a pod placed since":               {cpu80, using(7000, 0), besides(taken.Add(time.Minute)), above80},
		"a pod that is only planned":       {cpu80, using(7000, 0), besides(unplaced), above80},

		"a higher threshold":      {cpu80, using(9000, 0), annotated(v1alpha1.CPUThresholdAnnotation, "95"), ""},
		"a lower threshold":       {cpu80, using(7000, 0), annotated(v1alpha1.CPUThresholdAnnotation, "60%"), "node(s) had cpu load above 60%"},
		"a lifted threshold":      {cpu80, using(20000, 0), annotated(v1alpha1.CPUThresholdAnnotation, "off"), ""},
		"a bad threshold":         {cpu80, using(9000, 0), annotated(v1alpha1.CPUThresholdAnnotation, "NaN"), above80},
		"a bad minimum":           {cpu80, using(7000, 0), annotated(v1alpha1.CPUMinFreeAnnotation, "1e999999999"), ""},
		"an added minimum":        {cpu80, using(0, 9*gibibyte), annotated(v1alpha1.MemoryMinFreeAnnotation, "2Gi"), "node(s) had memory load that leaves less than 2Gi free"},
		"a profile with no limit": {`{}`, using(9000, 0), annotated(v1alpha1.CPUThresholdAnnotation, "50"), ""},
	} {
		// The pod wants the whole node, and is not counted.
		status := newPlugin(t, test.args, test.readings).Filter(t.Context(), nil, newPod("new", "9", unplaced), test.node)
		assert.Equal(t, test.want, status.Message(), name)
		assert.Equal(t, test.want != "", status.Code() == fwk.Unschedulable, name)
	}
}

func TestFilterIsSkippedWhenItCouldRefuseNothing(t *testing.T) {
	plain, daemon, critical := newPod("plain", "1", unplaced), newPod("daemon", "1", unplaced), newPod("critical", "1", unplaced)
	daemon.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	critical.Spec.Priority = new(int32(2_000_000_000))
	skips := func(p *Plugin, pod *v1.Pod) bool {
		_, status := p.PreFilter(t.Context(), nil, pod, nil)
		return status.IsSkip() && p.Filter(t.Context(), nil, pod, newNode(nil)).IsSuccess()
	}
	hot := newPlugin(t, cpu80, using(9900, 0))
	assert.False(t, skips(hot, plain))
	assert.True(t, skips(hot, daemon))
	assert.True(t, skips(hot, critical))
	assert.True(t, skips(newPlugin(t, `{}`, using(9900, 0)), plain))
	assert.True(t, skips(newPlugin(t, cpu80, nil), plain))
}

func TestVictimsTakeTheirShareOfTheLoad(t *testing.T) {
	for name, test := range map[string]struct {
		victim, other *v1.Pod
		want          bool
	}{
		"a large victim":                    {newPod("victim", "3", longAgo), newPod("other", "5", longAgo), true},
		"a small victim":                    {newPod("victim", "1", longAgo), newPod("other", "8", longAgo), false},
		"a victim from within the window":   {newPod("victim", "8", taken), newPod("other", "1", longAgo), true},
		"a victim that came after":          {newPod("victim", "8", taken.Add(time.Second)), newPod("other", "1", longAgo), false},
		"a victim without a condition":      {newPod("victim", "8", unplaced), newPod("other", "1", longAgo), true},
		"a planned pod takes no share":      {newPod("victim", "100m", longAgo), newPod("other", "7", unplaced), true},
		"a planned pod still adds its part": {newPod("victim", "100m", longAgo), newPod("other", "9", unplaced), false},
	} {
		p, pod, node := newPlugin(t, cpu80, using(10000, 0)), newPod("new", "1", unplaced), newNode(nil, test.victim, test.other)
		assert.False(t, p.AdmitsWithout(pod, node, nil), name)
		assert.Equal(t, test.want, p.AdmitsWithout(pod, node, node.GetPods()[:1]), name)
	}
}

func TestOnlyAChangedLimitRequeues(t *testing.T) {
	p := newPlugin(t, cpu80, nil)
	for key, want := range map[string]fwk.QueueingHint{v1alpha1.CPUThresholdAnnotation: fwk.Queue, "other": fwk.QueueSkip} {
		hint, err := p.afterAnnotationChange(klog.Background(), nil, newNode(nil).Node(), newNode(map[string]string{key: "90"}).Node())
		require.NoError(t, err)
		assert.Equal(t, want, hint, key)
	}
}

func TestScore(t *testing.T) {
	plain, gpu := newPod("plain", "1", unplaced), newPod("gpu", "1", unplaced)
	gpu.Spec.Containers[0].Resources.Requests["nvidia.com/gpu"] = resource.MustParse("1")
	for name, test := range map[string]struct {
		pod      *v1.Pod
		readings load.Readings
		node     fwk.NodeInfo
		want     int64
	}{
		"idle":                         {plain, using(0, 0), newNode(nil, newPod("other", "8", longAgo)), 100},
		"half used":                    {plain, using(5000, 5*gibibyte), newNode(nil), 50},
		"the busier resource leads":    {plain, using(0, 10*gibibyte), newNode(nil), 25},
		"beyond capacity":              {plain, using(30000, 11*gibibyte), newNode(nil), 0},
		"recent pods count":            {plain, using(0, 0), newNode(nil, newPod("other", "4", unplaced)), 70},
		"requests stand in":            {plain, load.Readings{"another": {}}, newNode(nil, newPod("other", "4", longAgo)), 70},
		"a GPU pod is left to packing": {gpu, using(0, 0), newNode(nil), 25},
	} {
		p, state := newPlugin(t, `{}`, test.readings), framework.NewCycleState()
		require.Nil(t, p.PreScore(t.Context(), state, test.pod, nil))
		score, status := p.Score(t.Context(), state, test.pod, test.node)
		require.Nil(t, status)
		assert.Equal(t, test.want, score, name)
	}
	assert.True(t, newPlugin(t, `{}`, nil).PreScore(t.Context(), nil, plain, nil).IsSkip())
}
