package topology

import (
	"cmp"
	"slices"
)

// Domain is the nodes that have the same values down to some level.
type Domain[N Node] struct {
	// Name is its path.
	Name string
	// Key is its level's, and empty for the root.
	Key      string
	Nodes    []N
	Parent   *Domain[N]
	Children []*Domain[N]
	// Room is how many members it takes. Measure sets it.
	Room int
	// firstAnchor counts from 1 in rank order, and is 0 if no member is here yet.
	firstAnchor int
}

// Required returns the tree whose leaves are the domains that members with these anchors may go to.
// Without a required level that is one domain. Where no node is in any, it is a root with no nodes.
func Required[N Node](rule *Rule, nodes []N, anchors []Anchor) *Domain[N] {
	if len(rule.Needs) == 0 {
		return &Domain[N]{Nodes: nodes}
	}
	root := &Domain[N]{Nodes: make([]N, 0, len(nodes))}
	home, started := rule.Home(anchors)
	for _, node := range nodes {
		if host := node.Host(); started {
			if name, inside := rule.DomainOf(host); inside && name == home {
				root.Nodes = append(root.Nodes, node)
			}
		} else if rule.Lacks(host) == "" {
			root.Nodes = append(root.Nodes, node)
		}
	}
	root.split(rule.Path, nil, func(host Host, key string) string {
		value, _ := rule.fabric.Value(host, key)
		return value
	})
	return root
}

// Preferred returns the tree of the levels that some of the nodes have, or nil if there is none.
// At a level that it lacks, a node is a domain by itself. The anchors must be in rank order.
func Preferred[N Node](rule *Rule, keys []string, nodes []N, anchors []Anchor) *Domain[N] {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !slices.ContainsFunc(nodes, func(node N) bool {
			_, has := rule.fabric.Value(node.Host(), key)
			return has
		})
	})
	if len(keys) == 0 {
		return nil
	}
	root, numbered := &Domain[N]{Nodes: nodes}, make([]numberedHost, len(anchors))
	for i, anchor := range anchors {
		numbered[i] = numberedHost{anchor.Host, i + 1}
	}
	root.split(keys, numbered, func(host Host, key string) string {
		if value, has := rule.fabric.Value(host, key); has {
			return value
		}
		return "(" + host.Name + ")"
	})
	return root
}

type numberedHost struct {
	Host
	number int
}

func (d *Domain[N]) split(keys []string, anchors []numberedHost, valueOf func(Host, string) string) {
	if len(anchors) > 0 {
		d.firstAnchor = anchors[0].number
	}
	if len(keys) == 0 {
		return
	}
	children, anchorsIn := map[string]*Domain[N]{}, map[*Domain[N]][]numberedHost{}
	for _, node := range d.Nodes {
		value := valueOf(node.Host(), keys[0])
		child := children[value]
		if child == nil {
			child = &Domain[N]{Name: value, Key: keys[0], Parent: d}
			if d.Parent != nil {
				child.Name = d.Name + "/" + value
			}
			children[value], d.Children = child, append(d.Children, child)
		}
		child.Nodes = append(child.Nodes, node)
	}
	for _, anchor := range anchors {
		child := children[valueOf(anchor.Host, keys[0])]
		anchorsIn[child] = append(anchorsIn[child], anchor)
	}
	slices.SortFunc(d.Children, func(a, b *Domain[N]) int { return cmp.Compare(a.Name, b.Name) })
	for _, child := range d.Children {
		child.split(keys[1:], anchorsIn[child], valueOf)
	}
}

// Leaves returns the narrowest domains that have nodes.
func (d *Domain[N]) Leaves() (leaves []*Domain[N]) {
	if len(d.Children) == 0 && len(d.Nodes) > 0 {
		return []*Domain[N]{d}
	}
	for _, child := range d.Children {
		leaves = append(leaves, child.Leaves()...)
	}
	return leaves
}

// Measure gives each leaf its Room, and the other domains the sums.
func (d *Domain[N]) Measure(room func(leaf *Domain[N]) int) {
	if len(d.Children) == 0 {
		d.Room = room(d)
		return
	}
	d.Room = 0
	for _, child := range d.Children {
		child.Measure(room)
		d.Room += child.Room
	}
}

// Sort orders the children at every level. Of equal domains, Fewest takes the first.
func (d *Domain[N]) Sort(compare func(a, b *Domain[N]) int) {
	slices.SortStableFunc(d.Children, compare)
	for _, child := range d.Children {
		child.Sort(compare)
	}
}

// Tighter puts the domain with less room first, and of equal ones that inside the tighter domain. Both must be of one level.
func Tighter[N Node](a, b *Domain[N]) int {
	if a == b || a.Room != b.Room {
		return a.Room - b.Room
	}
	return Tighter(a.Parent, b.Parent)
}

// WidestShort returns the key of the widest level at which no domain has room for some members, or else the narrowest.
// It skips a level with one domain, which may only be the one that the gang around the members is tried in.
func (d *Domain[N]) WidestShort(members int) (key string) {
	for level := d.Children; len(level) > 0; level = childrenOf(level) {
		key = level[0].Key
		if len(level) > 1 && !slices.ContainsFunc(level, func(domain *Domain[N]) bool { return domain.Room >= members }) {
			break
		}
	}
	return key
}

func childrenOf[N Node](domains []*Domain[N]) (children []*Domain[N]) {
	for _, domain := range domains {
		children = append(children, domain.Children...)
	}
	return children
}
