package topology

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Host is a node as far as topology reads it.
type Host struct {
	Name   string
	Labels map[string]string
}

// Node is a caller's own kind of node.
type Node interface{ Host() Host }

// Host implements Node.
func (h Host) Host() Host { return h }

// HyperNode is a domain that an object declares, where others are the values of labels.
type HyperNode struct {
	Name, TierName string
	Tier           int
	// Children are HyperNodes. A node is a member by its name, a pattern of that, or its labels.
	Children, Nodes []string
	Patterns        []*regexp.Regexp
	Selectors       []labels.Selector
	// Problem, if not empty, says what of it is ignored.
	Problem string
	// Source is equal for equal declarations.
	Source string
}

func (h *HyperNode) selects(host Host) bool {
	return slices.ContainsFunc(h.Patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(host.Name) }) ||
		slices.ContainsFunc(h.Selectors, func(selector labels.Selector) bool { return selector.Matches(labels.Set(host.Labels)) })
}

// Fabric says which domain a node is in at each level. The zero value has no HyperNodes.
type Fabric struct {
	declared map[string]*HyperNode
	// linked is nil after a change.
	linked *hierarchy
}

// hierarchy is the HyperNodes that are part of no cycle.
type hierarchy struct {
	all    []*HyperNode
	parent map[*HyperNode]*HyperNode
	naming map[string][]*HyperNode
	// tiers has the highest first. tierOf also has the names of tiers.
	tiers  []int
	tierOf map[string]int
	// above has the HyperNodes that each node is in, the highest first.
	above   map[string][]*HyperNode
	problem string
}

// Set adds or updates a HyperNode, and reports whether that changes anything.
func (f *Fabric) Set(hyperNode *HyperNode) bool {
	if old := f.declared[hyperNode.Name]; old != nil && old.Source == hyperNode.Source {
		return false
	}
	if f.declared == nil {
		f.declared = map[string]*HyperNode{}
	}
	f.declared[hyperNode.Name], f.linked = hyperNode, nil
	return true
}

// Delete forgets a HyperNode.
func (f *Fabric) Delete(name string) {
	delete(f.declared, name)
	f.linked = nil
}

// ForgetNode must be called when a node goes, or its labels change.
func (f *Fabric) ForgetNode(name string) {
	if f.linked != nil {
		delete(f.linked.above, name)
	}
}

// Problem says what is wrong with the HyperNodes, or is empty. The rest of them count all the same.
func (f *Fabric) Problem() string { return f.hierarchy().problem }

// Value is the name of the node's domain at one level. It is false if the node has none there.
func (f *Fabric) Value(host Host, key string) (string, bool) {
	if !Levels(key).OfHyperNodes() {
		value, labelled := host.Labels[key]
		return value, labelled
	}
	h := f.hierarchy()
	if tier, known := h.tierOf[key]; known {
		for _, hyperNode := range h.containing(host) {
			if hyperNode.Tier <= tier {
				return hyperNode.Name, true
			}
		}
	}
	return "", false
}

// Keys names tiers as those that exist. A tier above them all is the whole cluster, and so no level.
func (f *Fabric) Keys(levels Levels) (keys []string) {
	if !levels.OfHyperNodes() {
		return levels.Keys()
	}
	h := f.hierarchy()
	highest, named := h.tierOf[string(levels)]
	if !named {
		_, err := fmt.Sscanf(string(levels), tierPrefix+"of tier %d", &highest)
		named = err == nil
	}
	for i, tier := range h.tiers {
		switch {
		case levels == AllTiers:
			keys = append(keys, string(Tier(tier)))
		case named && i == 0 && highest > tier && h.problem == "":
			return nil
		case named && tier <= highest:
			return Tier(tier).Keys()
		}
	}
	if levels == AllTiers {
		return keys
	}
	return levels.Keys()
}

func (f *Fabric) hierarchy() *hierarchy {
	if f.linked != nil {
		return f.linked
	}
	h := &hierarchy{parent: map[*HyperNode]*HyperNode{}, naming: map[string][]*HyperNode{}, tierOf: map[string]int{}, above: map[string][]*HyperNode{}}
	h.all = slices.SortedFunc(maps.Values(f.declared), func(a, b *HyperNode) int { return cmp.Or(b.Tier-a.Tier, cmp.Compare(a.Name, b.Name)) })
	h.dropCycles(f.declared)
	for _, hyperNode := range h.all {
		h.link(hyperNode, f.declared)
	}
	h.tiers, f.linked = slices.Compact(h.tiers), h
	return h
}

func (h *hierarchy) link(hyperNode *HyperNode, declared map[string]*HyperNode) {
	if hyperNode.Problem != "" {
		h.problem = cmp.Or(h.problem, "HyperNode "+hyperNode.Name+" "+hyperNode.Problem)
	}
	for _, name := range hyperNode.Children {
		if child, other := declared[name], h.parent[declared[name]]; other != nil && other != hyperNode {
			h.problem = cmp.Or(h.problem, fmt.Sprintf("HyperNode %s is a member of both %s and %s, and counts only in the first", name, other.Name, hyperNode.Name))
		} else if child != nil {
			h.parent[child] = hyperNode
		}
	}
	for _, name := range hyperNode.Nodes {
		h.naming[name] = append(h.naming[name], hyperNode)
	}
	h.tiers, h.tierOf[string(Tier(hyperNode.Tier))] = append(h.tiers, hyperNode.Tier), hyperNode.Tier
	if hyperNode.TierName != "" {
		h.tierOf[string(NamedTier(hyperNode.TierName))] = hyperNode.Tier
	}
}

func (h *hierarchy) dropCycles(declared map[string]*HyperNode) {
	visited, cyclic := map[string]bool{}, map[string]bool{}
	var visit func(name string, path []string)
	visit = func(name string, path []string) {
		if at := slices.Index(path, name); at >= 0 {
			h.problem = cmp.Or(h.problem, fmt.Sprintf("the HyperNodes %.300s form a cycle, and are ignored", strings.Join(path[at:], " > ")+" > "+name))
			for _, member := range path[at:] {
				cyclic[member] = true
			}
		} else if hyperNode := declared[name]; hyperNode != nil && !visited[name] {
			visited[name] = true
			for _, child := range hyperNode.Children {
				visit(child, append(path, name))
			}
		}
	}
	for _, hyperNode := range h.all {
		visit(hyperNode.Name, nil)
	}
	h.all = slices.DeleteFunc(h.all, func(hyperNode *HyperNode) bool { return cyclic[hyperNode.Name] })
}

func (h *hierarchy) containing(host Host) []*HyperNode {
	found, known := h.above[host.Name]
	if known {
		return found
	}
	climb := func(hyperNode *HyperNode) {
		for ; hyperNode != nil && !slices.Contains(found, hyperNode); hyperNode = h.parent[hyperNode] {
			found = append(found, hyperNode)
		}
	}
	for _, hyperNode := range h.naming[host.Name] {
		climb(hyperNode)
	}
	for _, hyperNode := range h.all {
		if hyperNode.selects(host) {
			climb(hyperNode)
		}
	}
	slices.SortFunc(found, func(a, b *HyperNode) int { return cmp.Or(b.Tier-a.Tier, cmp.Compare(a.Name, b.Name)) })
	h.above[host.Name] = found
	return found
}
