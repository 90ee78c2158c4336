package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"muster.dev/muster/pkg/sandbox/with"
)

func TestPackingAndWhatOutweighsIt(t *testing.T) {
	c := newScenes(t)
	// Packing alone takes "used".
	twoNodes := func(name string, used ...with.NodeOption) {
		t.Helper()
		c.scene(name)
		c.Node("empty", with.GPUs(8))
		c.Node("used", append(used, with.GPUs(8))...)
		c.running("first", "used", 5, with.Label("app", "web"))
	}
	takes := func(node string, options ...with.PodOption) {
		t.Helper()
		c.Pod("next", options...)
		c.Start()
		c.bindsOn("next", node)
	}
	term := v1.PodAffinityTerm{LabelSelector: with.AppSelector("web"), TopologyKey: v1.LabelHostname}

	twoNodes("a partly used node first")
	takes("used", with.GPUs(1))

	twoNodes("a pod without GPUs keeps off them")
	c.Node("plain")
	takes("plain")

	twoNodes("preferred node affinity")
	takes("empty", with.GPUs(1), with.PodFunc(func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{
			Weight: 1, Preference: v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpIn, Values: []string{"empty"}}}},
		}}}}
	}))

	twoNodes("preferred anti-affinity")
	takes("empty", with.GPUs(1), with.PodFunc(func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []v1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
		}}
	}))

	twoNodes("preferred spreading")
	takes("empty", with.GPUs(1), with.Label("app", "web"), with.SpreadOver("web", v1.LabelHostname, v1.ScheduleAnyway))

	twoNodes("PreferNoSchedule", with.Taint("draining", v1.TaintEffectPreferNoSchedule))
	takes("empty", with.GPUs(1))
}

func TestPlainPodsWakeWhenTheirCauseEnds(t *testing.T) {
	c := newScenes(t)
	tainted := c.Node("tainted", with.Label("pool", "tainted"), with.Taint("repair", v1.TaintEffectNoSchedule))
	grows := c.Node("grows", with.Label("pool", "grows"), with.GPUs(1))
	c.Start()
	tolerates := c.Pod("tolerates", with.NodeSelector("pool", "tainted"))
	c.Pod("untainted", with.NodeSelector("pool", "tainted"))
	c.Pod("big", with.GPUs(4))
	c.Pod("follower", with.NextTo("leader", v1.LabelHostname))
	c.refused("", "Unschedulable", "0/2 nodes are available")

	c.Patch(tolerates, `{"spec": {"tolerations": [{"operator": "Exists"}, {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
		{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}]}}`)
	c.Binds("tolerates", 1)
	c.Patch(tainted, `{"spec": {"taints": null}}`)
	c.Binds("untainted", 1)
	c.Patch(grows, `{"status": {"capacity": {"nvidia.com/gpu": "4"}, "allocatable": {"nvidia.com/gpu": "4"}}}`, "status")
	c.Binds("big", 1)
	c.Pod("leader", with.Label("app", "leader"))
	c.Binds("follower", 1)
	c.Reports("follower", "Scheduled", "assigned")
}

func TestExtenderFiltersAndScores(t *testing.T) {
	c := newScenes(t)
	extender := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var args extenderv1.ExtenderArgs
		if !assert.NoError(t, json.NewDecoder(r.Body).Decode(&args)) {
			return
		}
		if r.URL.Path == "/prioritize" {
			assert.NoError(t, json.NewEncoder(w).Encode(extenderv1.HostPriorityList{{Host: "n2", Score: extenderv1.MaxExtenderPriority}}))
			return
		}
		result := extenderv1.ExtenderFilterResult{NodeNames: &[]string{}, FailedNodes: extenderv1.FailedNodesMap{}}
		for _, node := range *args.NodeNames {
			if node == "n0" {
				result.FailedNodes[node] = "no licence"
			} else {
				*result.NodeNames = append(*result.NodeNames, node)
			}
		}
		assert.NoError(t, json.NewEncoder(w).Encode(result))
	}))
	t.Cleanup(extender.Close)
	c.Nodes("n", 3, with.GPUs(8))
	c.running("low", "n0", 1)
	c.Start(configured(fmt.Sprintf("extenders: [{urlPrefix: %q, filterVerb: filter, prioritizeVerb: prioritize, weight: 100, nodeCacheCapable: true}]", extender.URL)))

	c.Pod("lone", with.GPUs(1))
	c.bindsOn("lone", "n2")
	c.Remove("lone")
	c.Gang("train", 2, with.GPUs(7), with.Priority(20))
	c.bindsOn("train", "n1", "n2")
	c.Pod("unlicensed", with.GPUs(7))
	c.refused("unlicensed", "Unschedulable", "no licence")
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.refused("urgent", "Unschedulable")
	c.evictsOnly()
	c.Stop()
}
