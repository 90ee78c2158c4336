package placement

import (
	"context"
	"math"
	"slices"
	"unique"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
)

// rememberedSelectors bounds how many selectors keep their counts.
const rememberedSelectors = 4096

// SoftSpreading is what placement needs to score soft spread constraints in place of PodTopologySpread.
type SoftSpreading struct {
	// Defaults apply to a pod with no constraint of its own, and count the pods of DefaultSelector.
	Defaults        []v1.TopologySpreadConstraint
	DefaultSelector func(*v1.Pod) labels.Selector
	// System marks Kubernetes' built-in defaults, which also score a node that lacks one of their keys.
	System bool
	// PreScoreOthers prepares the profile's other scorers, and marks PodTopologySpread as skipped.
	PreScoreOthers func(context.Context, fwk.CycleState, *v1.Pod, []fwk.NodeInfo) *fwk.Status
}

// softSpread gives PodTopologySpread's scores for one pod. The plugin reads every
// pod in the cluster each time, where this keeps its counts until a node changes.
type softSpread struct {
	pod         *v1.Pod
	constraints []v1.TopologySpreadConstraint
	selectors   []labels.Selector
	needsKeys   bool
}

// softSpreadOf returns nil if the pod has no soft constraint.
func (d *SoftSpreading) softSpreadOf(pod *v1.Pod) *softSpread {
	own := pod.Spec.TopologySpreadConstraints
	s := &softSpread{pod: pod, constraints: slices.DeleteFunc(slices.Clone(own), isHard), needsKeys: len(own) > 0 || !d.System}
	for _, constraint := range s.constraints {
		s.selectors = append(s.selectors, selectorOf(constraint, pod))
	}
	if len(own) == 0 && len(d.Defaults) > 0 {
		if selector := d.DefaultSelector(pod); !selector.Empty() {
			s.constraints, s.selectors = d.Defaults, slices.Repeat([]labels.Selector{selector}, len(d.Defaults))
		}
	}
	if len(s.constraints) == 0 {
		return nil
	}
	return s
}

func (s *softSpread) covers(node *Node) bool { return !s.needsKeys || hasKeys(node, s.constraints) }

// score returns the weighted score of each candidate. The least crowded gets the highest.
func (s *softSpread) score(c *Cluster, candidates []*Node, weight int64) []int64 {
	scored := slices.DeleteFunc(slices.Clone(candidates), func(node *Node) bool { return !s.covers(node) })
	scores := make([]int64, len(candidates))
	if len(scored) == 0 {
		return scores
	}
	crowding := make([]float64, len(scored))
	for i := range s.constraints {
		s.addCrowding(c, i, scored, crowding)
	}
	least, most := int64(math.Round(slices.Min(crowding))), int64(math.Round(slices.Max(crowding)))
	next := 0
	for i, node := range candidates {
		if next == len(scored) || scored[next] != node {
			continue
		}
		scores[i] = fwk.MaxScore
		if most > 0 {
			scores[i] = fwk.MaxScore * (most + least - int64(math.Round(crowding[next]))) / most
		}
		scores[i] *= weight
		next++
	}
	return scores
}

// addCrowding adds one constraint's part for each node. A pod weighs more where there are more domains to choose from.
func (s *softSpread) addCrowding(c *Cluster, index int, nodes []*Node, crowding []float64) {
	constraint := s.constraints[index]
	key, onNode := unique.Make(constraint.TopologyKey), c.selected(s.pod.Namespace, s.selectors[index])
	pods, domains := func(i int) int { return onNode[nodes[i]] }, len(nodes)
	if constraint.TopologyKey != v1.LabelHostname {
		included, inDomain := includedBy(constraint, s.pod), map[unique.Handle[string]]int{}
		for node, count := range onNode {
			if s.covers(node) && included(node) {
				inDomain[node.domain(key).value] += count
			}
		}
		firsts, _ := classify(nodes, func(node *Node) unique.Handle[string] { return node.domain(key).value })
		pods, domains = func(i int) int { return inDomain[nodes[i].domain(key).value] }, len(firsts)
	}
	weight := math.Log(float64(domains + 2))
	for i, node := range nodes {
		if node.domain(key).labelled {
			crowding[i] += float64(pods(i))*weight + float64(constraint.MaxSkew-1)
		}
	}
}

type nodeDomain struct {
	key, value unique.Handle[string]
	labelled   bool
}

// domain looks up a label faster than the node's own map does, for the last few keys.
func (n *Node) domain(key unique.Handle[string]) nodeDomain {
	const rememberedKeys = 8
	if object := n.Info.Node(); object != n.labelsOf || len(n.knownDomains) > rememberedKeys {
		n.knownDomains, n.labelsOf = nil, object
	}
	for _, known := range n.knownDomains {
		if known.key == key {
			return known
		}
	}
	value, labelled := n.Labels()[key.Value()]
	n.knownDomains = append(slices.Clip(n.knownDomains), nodeDomain{key: key, value: unique.Make(value), labelled: labelled})
	return n.knownDomains[len(n.knownDomains)-1]
}

// selectorCounts has the nodes with pods that one selector matches, as of a place in the journal.
type selectorCounts struct {
	epoch, seen int
	onNode      map[*Node]int
}

// selected counts the pods that a spread constraint's selector matches, by node. Do not change the map.
func (c *Cluster) selected(namespace string, selector labels.Selector) map[*Node]int {
	// Neither the selector of everything nor that of nothing has a text, and neither counts a pod.
	text := selector.String()
	if text == "" {
		return nil
	}
	key := [2]string{namespace, text}
	counts, stale := c.answers.selected[key], c.nodes
	if counts == nil || counts.epoch != c.journal.epoch || len(c.journal.changed)-counts.seen > len(c.nodes) {
		if c.answers.selected == nil || len(c.answers.selected) >= rememberedSelectors {
			c.answers.selected = map[[2]string]*selectorCounts{}
		}
		counts = &selectorCounts{epoch: c.journal.epoch, onNode: map[*Node]int{}}
		c.answers.selected[key] = counts
	} else {
		stale = c.journal.changed[counts.seen:]
	}
	counts.seen = len(c.journal.changed)
	for _, node := range stale {
		delete(counts.onNode, node)
		for _, pod := range node.Info.Pods {
			if spreadsWith(pod.GetPod(), namespace, selector) && !node.Holds(pod) {
				counts.onNode[node]++
			}
		}
	}
	return counts.onNode
}
