package taint

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/load"
)

// gauge has each node's CPU in percent.
type gauge struct {
	percent   map[string]float64
	unsettled bool
}

func (g gauge) Settled() bool { return !g.unsettled }

func (g gauge) Readings() load.Readings {
	readings := load.Readings{}
	for node, percent := range g.percent {
		readings[node] = load.NodeReadings{load.CPU: {Used: 10 * percent, Taken: time.Now()}}
	}
	return readings
}

func rule(threshold float64, g gauge) Rule {
	limits := load.NewLimits(&config.LoadAwareArgs{Thresholds: config.LoadThresholds{CPU: &threshold}})
	return Rule{Gauge: g, Limits: limits, After: time.Minute, MaxNodesPercent: 50}
}

func newNode(name string, tainted bool) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"}}
	node.Status.Capacity = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}
	if tainted {
		node.Spec.Taints = []v1.Taint{{Key: v1alpha1.OverloadedTaint, Effect: v1.TaintEffectNoSchedule}}
	}
	return node
}

func TestWhenANodeIsTainted(t *testing.T) {
	at := func(percent float64) gauge { return gauge{percent: map[string]float64{"node": percent}} }
	for name, test := range map[string]struct {
		rules         []Rule
		blockedFor    time.Duration
		held          bool
		before, after bool
	}{
		"hot and blocking":                {rules: []Rule{rule(80, at(90))}, blockedFor: time.Minute, after: true},
		"not for long enough":             {rules: []Rule{rule(80, at(90))}, blockedFor: time.Minute - 1},
		"blocking nobody":                 {rules: []Rule{rule(80, at(90))}},
		"blocking only by recent pods":    {rules: []Rule{rule(80, at(75))}, blockedFor: time.Hour},
		"held":                            {rules: []Rule{rule(80, at(90))}, blockedFor: time.Hour, held: true},
		"turned off":                      {blockedFor: time.Hour},
		"stays though nobody waits":       {rules: []Rule{rule(80, at(90))}, before: true, after: true},
		"stays just under the limit":      {rules: []Rule{rule(80, at(69))}, before: true, after: true},
		"stays for the stricter profile":  {rules: []Rule{rule(80, at(60)), rule(50, at(60))}, before: true, after: true},
		"stays until the source is heard": {rules: []Rule{rule(80, gauge{unsettled: true})}, before: true, after: true},
		"goes well under the limit":       {rules: []Rule{rule(80, at(67))}, before: true},
		"goes with the reading":           {rules: []Rule{rule(80, gauge{})}, before: true},
		"goes when held":                  {rules: []Rule{rule(80, at(90))}, held: true, before: true},
		"goes when turned off":            {before: true},
	} {
		s := situation{rules: test.rules, nodes: []*v1.Node{newNode("node", test.before)}, held: func(string) bool { return test.held }, now: time.Now()}
		if test.blockedFor > 0 {
			s.blocked = map[string]time.Time{"node": s.now.Add(-test.blockedFor)}
		}
		remove, due, _ := s.decide()
		assert.Equal(t, test.after, len(due) == 1 || test.before && len(remove) == 0, name)
	}
}

type fakeHost struct {
	hooks.Host
	leading chan struct{}
	blocked map[string]time.Time
}

func (h *fakeHost) Leading() <-chan struct{}            { return h.leading }
func (h *fakeHost) BlockedByLoad() map[string]time.Time { return h.blocked }
func (h *fakeHost) Held(string) bool                    { return false }

// hotCluster has nodes n0, n1, … that all block a pod, the last for longest. Its informer sees no write.
func hotCluster(t *testing.T, size int) (*Tainter, *fakeHost, *fake.Clientset) {
	registerMetrics()
	scheduler, hot := &fakeHost{leading: make(chan struct{}), blocked: map[string]time.Time{}}, gauge{percent: map[string]float64{}}
	client, store := fake.NewClientset(), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for i := range size {
		node := newNode("n"+strconv.Itoa(i), false)
		require.NoError(t, errors.Join(store.Add(node), client.Tracker().Add(node)))
		scheduler.blocked[node.Name], hot.percent[node.Name] = time.Now().Add(-time.Hour*time.Duration(i+1)), 99
	}
	tainter := &Tainter{host: scheduler, client: client.CoreV1().Nodes(), nodes: corelisters.NewNodeLister(store), synced: func() bool { return true }}
	tainter.Add(rule(80, hot))
	return tainter, scheduler, client
}

func patched(client *fake.Clientset) []string {
	var nodes []string
	for _, action := range client.Actions() {
		nodes = append(nodes, action.(clienttesting.PatchAction).GetName())
	}
	return nodes
}

func TestCapHoldsWhileTheInformerLags(t *testing.T) {
	for size, want := range map[int][]string{1: {"n0"}, 3: {"n2"}, 5: {"n4", "n3"}} {
		tainter, scheduler, client := hotCluster(t, size)
		tainter.pass(t.Context())
		for _, node := range want {
			delete(scheduler.blocked, node)
		}
		tainter.pass(t.Context())
		tainter.pass(t.Context())
		assert.Equal(t, want, patched(client))
	}
}

func TestPatchKeepsOtherTaintsAndNamesItsVersion(t *testing.T) {
	tainter, _, client := hotCluster(t, 1)
	node, err := tainter.nodes.Get("n0")
	require.NoError(t, err)
	node.Spec.Taints = []v1.Taint{{Key: "theirs", Effect: v1.TaintEffectNoExecute}}
	tainter.pass(t.Context())
	assert.JSONEq(t, fmt.Sprintf(`{"metadata": {"resourceVersion": "1", "annotations": {
		"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
		"muster.dev/keep-annotations": "cluster-autoscaler.kubernetes.io/scale-down-disabled"}}, "spec": {"taints": [
		{"key": "theirs", "effect": "NoExecute"}, {"key": %q, "effect": "NoSchedule"}]}}`, v1alpha1.OverloadedTaint),
		string(client.Actions()[0].(clienttesting.PatchAction).GetPatch()))
}

func TestOnlyTheLeaderWritesAndItBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tainter, scheduler, client := hotCluster(t, 1)
		client.PrependReactor("patch", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("forbidden") })
		go tainter.Run(t.Context())
		time.Sleep(time.Hour)
		assert.Empty(t, patched(client))

		close(scheduler.leading)
		time.Sleep(2*retryInterval + time.Second)
		assert.Equal(t, slices.Repeat([]string{"n0"}, 3), patched(client))
	})
}
