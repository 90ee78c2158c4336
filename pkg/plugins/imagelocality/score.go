package imagelocality

import (
	"context"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/policy/preference"
)

const (
	stateKey fwk.StateKey = Name

	// fullScoreBytes earn the highest score.
	fullScoreBytes = 15_000_000_000
	// pullingScore is the least there is, since a node tells an image's size only once it has it.
	pullingScore = 1
	// tieBreakDivisor leaves 1 or 2 points for a pod with preferences of its own.
	tieBreakDivisor = 50
)

// wanted is all that the score needs of a pod, but for its tolerations. It is
// immutable, and its fields are exported for the pod's signature.
type wanted struct {
	// Images are normalized, sorted and distinct.
	Images []string
	// TieBreakOnly says that the user wrote a preference, which must win.
	TieBreakOnly bool
	// JoinsPulls says that the pod is drawn to a pull in progress.
	JoinsPulls bool
	// ReplicaIn is the namespace of a pod that kube-scheduler spreads by default, or empty.
	ReplicaIn string
}

// Clone implements fwk.StateData.
func (w *wanted) Clone() fwk.StateData { return w }

func (p *Plugin) wantedBy(pod *v1.Pod) *wanted {
	w := &wanted{TieBreakOnly: preference.Spreads(pod) || preference.Attracts(pod)}
	w.JoinsPulls = !w.TieBreakOnly && !spreadsByDefault(pod)
	if spreadsByDefault(pod) {
		w.ReplicaIn = pod.Namespace
	}
	for spelling := range imagesIn(pod) {
		if name := p.index.normalize(spelling).Pulled(); name != "" {
			w.Images = append(w.Images, name)
		}
	}
	slices.Sort(w.Images)
	w.Images = slices.Compact(w.Images)
	return w
}

// spreadsByDefault reports whether kube-scheduler spreads the pods of this kind
// of owner. A pull in progress is most likely a sibling's, and would pile them up.
func spreadsByDefault(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == "ReplicaSet" || owner.Kind == "StatefulSet" || owner.Kind == "ReplicationController")
}

// imagesIn yields the images of containers, init containers, sidecars and volumes.
func imagesIn(pod *v1.Pod) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, containers := range [...][]v1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
			for i := range containers {
				if !yield(containers[i].Image) {
					return
				}
			}
		}
		for i := range pod.Spec.Volumes {
			if image := pod.Spec.Volumes[i].Image; image != nil && !yield(image.Reference) {
				return
			}
		}
	}
}

// SignPod implements fwk.SignPlugin.
func (p *Plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{
		{Key: "muster.dev/" + Name, Value: p.wantedBy(pod)},
		{Key: fwk.TolerationsSignerName, Value: fwk.TolerationsSigner(pod)},
	}, nil
}

// PreScore normalizes the pod's images once for all nodes.
func (p *Plugin) PreScore(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	w := p.wantedBy(pod)
	if len(w.Images) == 0 {
		return fwk.NewStatus(fwk.Skip)
	}
	state.Write(stateKey, w)
	return nil
}

// Score depends on no other node, so an image counts in full however rare it is.
func (p *Plugin) Score(_ context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	stored, _ := state.Read(stateKey)
	w, ok := stored.(*wanted)
	if !ok { // A profile may enable Score without PreScore.
		w = p.wantedBy(pod)
	}
	present := p.index.imagesOf(node.Node())
	score := present.score(w.Images)
	if w.JoinsPulls && p.pulling(node, w.Images, present) {
		score = min(score+pullingScore, fwk.MaxScore)
	}
	if score == 0 || preference.Repels(node.Node(), pod) {
		return 0, nil
	}
	if w.TieBreakOnly || w.ReplicaIn != "" && p.runsReplica(node, w) {
		return (score + tieBreakDivisor - 1) / tieBreakDivisor, nil
	}
	return score, nil
}

// runsReplica reports whether the node has what is most likely a sibling: a pod of the
// namespace that is spread by default too, with the same images. There, spreading must win.
func (p *Plugin) runsReplica(node fwk.NodeInfo, w *wanted) bool {
	return slices.ContainsFunc(node.GetPods(), func(info fwk.PodInfo) bool {
		pod := info.GetPod()
		return pod.Namespace == w.ReplicaIn && pod.DeletionTimestamp == nil && spreadsByDefault(pod) && slices.Equal(p.wantedBy(pod).Images, w.Images)
	})
}

// ScoreExtensions implements fwk.ScorePlugin.
func (p *Plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }

// score is 0 if none of the images is here, and else linear in their bytes from 1 up.
func (n nodeImages) score(images []string) int64 {
	var bytes int64
	counted := make([]int, 0, 8)
	for _, name := range images {
		if i, ok := n.position[name]; ok && !slices.Contains(counted, i) {
			counted = append(counted, i)
			bytes += min(max(n.listed[i].SizeBytes, 0), fullScoreBytes)
		}
	}
	if len(counted) == 0 {
		return 0
	}
	return 1 + (fwk.MaxScore-1)*min(bytes, fullScoreBytes)/fullScoreBytes
}

// pulling reports whether a pod that has yet to start needs one of the images that the node lacks.
func (p *Plugin) pulling(node fwk.NodeInfo, images []string, present nodeImages) bool {
	for _, info := range node.GetPods() {
		pod := info.GetPod()
		if pod.DeletionTimestamp != nil || pod.Status.Phase != v1.PodPending && pod.Status.Phase != "" {
			continue
		}
		for spelling := range imagesIn(pod) {
			name := p.index.normalize(spelling).Pulled()
			if _, here := present.position[name]; !here && slices.Contains(images, name) {
				return true
			}
		}
	}
	return false
}
