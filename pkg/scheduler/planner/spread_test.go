package planner_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/fixture"
)

// strangePreScorer is unknown to muster, so PodTopologySpread scores for itself beside it.
type strangePreScorer struct{ t *testing.T }

func (strangePreScorer) Name() string { return "Strange" }

func (s strangePreScorer) PreScore(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		require.NotEmpty(s.t, constraint.TopologyKey, "it must see the pod as it is")
	}
	return nil
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomSpread(random *rand.Rand, app string) with.PodFunc {
	return func(pod *v1.Pod) {
		for _, key := range []string{v1.LabelHostname, v1.LabelTopologyZone, "rack"}[random.IntN(3):] {
			pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, v1.TopologySpreadConstraint{
				TopologyKey: key, MaxSkew: oneOf[int32](random, 1, 2, 9), MatchLabelKeys: oneOf(random, nil, []string{"revision"}),
				WhenUnsatisfiable:  oneOf(random, v1.ScheduleAnyway, v1.ScheduleAnyway, v1.ScheduleAnyway, v1.DoNotSchedule),
				LabelSelector:      oneOf(random, with.AppSelector(app), with.AppSelector(app), with.AppSelector("a"), nil, &metav1.LabelSelector{}),
				NodeAffinityPolicy: oneOf(random, nil, new(v1.NodeInclusionPolicyIgnore)),
				NodeTaintsPolicy:   oneOf(random, nil, new(v1.NodeInclusionPolicyHonor)),
			})
		}
	}
}

// spreadHistory places random pods and gangs while others come and go, and returns where each went.
func spreadHistory(t *testing.T, seed uint64, plugins ...fwk.Plugin) (places []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	c := fixture.New(t, fixture.Options{Plugins: plugins, Spread: oneOf(random, nil, nil, &schedulerconfig.PodTopologySpreadArgs{DefaultingType: schedulerconfig.ListDefaulting,
		DefaultConstraints: []v1.TopologySpreadConstraint{{TopologyKey: "rack", MaxSkew: 1, WhenUnsatisfiable: v1.ScheduleAnyway}}})})
	c.Service("a")
	c.Service("b")
	nodes := oneOf(random, 3, 12, 130)
	for i := range nodes {
		c.Node(fmt.Sprint("n", i), with.GPUs(8), with.CPU("16"), with.Label("model", oneOf(random, "x", "y")),
			with.Label(oneOf(random, v1.LabelTopologyZone, v1.LabelTopologyZone, "other"), oneOf(random, "z0", "z1", "z2")),
			with.Label(oneOf(random, "rack", "rack", "rack", "other"), fmt.Sprint(i/2)),
			oneOf[with.NodeOption](random, with.Label("plain", ""), with.Label("plain", ""), with.Taint("reserved", v1.TaintEffectNoSchedule)))
	}
	var running []*ledger.Pod
	for i := range 60 {
		name, app := fmt.Sprint("p", i), oneOf(random, "a", "a", "b", "unserved")
		pod := options{with.App(app), with.Label("revision", oneOf(random, "1", "2")), with.GPUs(random.IntN(2)), with.CPU("1")}
		switch random.IntN(6) {
		case 0:
			leaving := with.PodFunc(func(pod *v1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(fixture.Now)) })
			odd := oneOf[with.PodOption](random, leaving, with.Namespace("other"), with.Label("plain", ""))
			running = append(running, c.Pod(name, append(pod, odd, with.OnNode(fmt.Sprint("n", random.IntN(nodes))))...))
			continue
		case 1:
			if len(running) > 0 {
				c.Remove(running[0])
				running = running[1:]
			}
			continue
		case 2:
			pod = append(pod, with.NodeSelector("model", "x"))
		}
		if random.IntN(2) == 0 {
			template := with.NewPod(name, randomSpread(random, app))
			pod = append(pod, with.PodFunc(func(pod *v1.Pod) { pod.Spec.TopologySpreadConstraints = template.Spec.TopologySpreadConstraints }))
		}
		size := oneOf(random, 1, 1, 1, 3)
		w := c.Queued(gangOf(c, name, size, size, pod...).Workload)
		decision := c.Planner.Plan(t.Context(), c.Turn(w))
		places = append(places, fmt.Sprint(name, nodesOf(decision)))
		c.Bind(w, decision.Places)
	}
	return places
}

func TestSoftSpreadIsScoredAsKubernetesScoresIt(t *testing.T) {
	for seed := range uint64(60) {
		require.Equal(t, spreadHistory(t, seed, strangePreScorer{t}), spreadHistory(t, seed), "seed %d", seed)
	}
}
