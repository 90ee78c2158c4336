package faults

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/sandbox/with"
)

// constraint is what a job asks of its nodes, beyond room.
type constraint string

const (
	unconstrained constraint = ""
	// apart pods take a node each, and spread pods stay within one of each other across the models.
	apart  constraint = "apart"
	spread constraint = "spread"
	// These reach their model through a volume: one for all pods, or one each, which may be bound late.
	sharedVolume constraint = "shared volume"
	ownVolumes   constraint = "own volumes"

	// loadLag is longer than it takes a new node's first reading to arrive.
	loadLag = time.Minute
)

// constrain draws a job's constraint and its disruption budget.
func (w *world) constrain(j *job) {
	j.constraint = pick(w.random, unconstrained, unconstrained, apart, spread)
	if j.model != "" {
		j.constraint = pick(w.random, unconstrained, apart, sharedVolume, ownVolumes)
	}
	if j.constraint == sharedVolume {
		w.addVolume(j.name, j.model, 0)
	}
	if allowed := w.random.Int32N(8); allowed < 2 {
		_, err := w.cluster.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Create(w.t.Context(), &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: j.name}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: with.AppSelector(j.name)},
			Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed}}, metav1.CreateOptions{})
		w.must(err)
	}
}

// placementOf returns the options that say where a new pod may go.
func (w *world) placementOf(p *pod) []with.PodOption {
	j := p.job
	options := []with.PodOption{with.App(j.name), with.Label("index", p.name)}
	switch j.constraint {
	case sharedVolume:
		return append(options, with.Claim(j.name))
	case ownVolumes:
		w.addVolume(p.name, j.model, pick(w.luck, 0, 0, 0, 2*time.Second))
		return append(options, with.Claim(p.name))
	case apart:
		options = append(options, with.AwayFrom(j.name, v1.LabelHostname))
	case spread:
		options = append(options, with.SpreadOver(j.name, modelLabel, v1.DoNotSchedule))
	}
	if j.model != "" {
		options = append(options, with.NodeSelector(modelLabel, j.model))
	}
	return options
}

func (w *world) addVolume(name, model string, boundAfter time.Duration) {
	volume, claim := with.NewVolume(name, modelLabel, model)
	claims, first := w.cluster.Client.CoreV1().PersistentVolumeClaims(claim.Namespace), claim.DeepCopy()
	if boundAfter > 0 {
		first.Spec.VolumeName, first.Annotations = "", nil
		w.later(boundAfter, func() {
			w.logf("the claim of %s is bound", name)
			_, err := claims.Update(w.t.Context(), claim, metav1.UpdateOptions{})
			w.must(err)
		})
	}
	_, err := w.cluster.Client.CoreV1().PersistentVolumes().Create(w.t.Context(), volume, metav1.CreateOptions{})
	w.must(err)
	_, err = claims.Create(w.t.Context(), first, metav1.CreateOptions{})
	w.must(err)
}

// usage has a hot node's memory full. No pod requests any, so nothing that the scheduler does changes that.
func (w *world) usage() map[string]v1.ResourceList {
	usage := map[string]v1.ResourceList{}
	w.locked(func() {
		for _, n := range filter(w.nodes, (*node).exists) {
			usage[n.name] = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1"), v1.ResourceMemory: resource.MustParse("1Gi")}
			if n.state.latest().hot {
				usage[n.name][v1.ResourceMemory] = resource.MustParse("511Gi")
			}
		}
	})
	return usage
}

func (w director) changeLoad() {
	choose(w.world, filter(w.nodes, (*node).exists), func(n *node) {
		state := n.state.latest()
		state.hot = w.measuresLoad && !state.hot
		w.logf("%s becomes %+v", n.name, state)
		n.state.set(w.now(), state)
	})
}

func (w judge) breaksConstraint(p *pod, present []*pod, view span) string {
	j := p.job
	siblings := filter(present, func(other *pod) bool { return other.job == j && other != p })
	// Room that was held, for a preemptor or a failed bind, is taken whatever the load.
	if held := w.failures > 0 || slices.ContainsFunc(j.pods, func(p *pod) bool { return p.nominated }); !held &&
		!slices.ContainsFunc(p.node.state.during(span{view.from - loadLag, view.to}), func(state nodeState) bool { return !state.hot }) {
		return "is on a hot node"
	}
	if j.constraint == apart && slices.Contains(present, p) && slices.ContainsFunc(siblings, func(other *pod) bool { return other.node == p.node }) {
		return "is on the node of a sibling"
	}
	// A pod that ended as it was bound may have its replacement among those of the same instant.
	if j.constraint != spread || !slices.Contains(present, p) {
		return ""
	}
	view.to += view.to - view.from
	own := 1 + count(siblings, func(other *pod) bool {
		return other.node.model == p.node.model && other.node.steady(view) && min(other.doomed, other.leaving, other.ended) > view.to
	})
	for _, n := range filter(w.nodes, func(n *node) bool { return n.model != p.node.model && n.state.since[0] < view.from && n.steady(view) }) {
		elsewhere := count(j.pods, func(other *pod) bool {
			return slices.ContainsFunc(other.mayRunOn(view), func(on *node) bool { return on.model == n.model })
		})
		if own > elsewhere+1 {
			return fmt.Sprintf("makes %d pods on %s against %d on %s", own, p.node.model, elsewhere, n.model)
		}
	}
	return ""
}

// withinSpread is how many of a job's pods can be added, given the room on each model.
func (w judge) withinSpread(j *job, room map[string]int) (added int) {
	counts := map[string]int{}
	for _, n := range filter(w.nodes, (*node).exists) {
		counts[n.model] += count(j.pods, func(p *pod) bool { return p.node == n && p.runs() })
	}
	for before := -1; before < added; {
		before = added
		for model := range counts {
			if room[model] > 0 && (j.constraint != spread || counts[model] == slices.Min(slices.Collect(maps.Values(counts)))) {
				room[model]--
				counts[model]++
				added++
			}
		}
	}
	return added
}
