package ledger

import (
	"cmp"
	"slices"
	"strings"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/topology"
	"muster.dev/muster/pkg/policy/victim"
)

// Layouts puts gangs' topologies into numbers, for one list of nodes.
type Layouts struct {
	network *Network
	hosts   []topology.Host
	// domains has each node's domain, by a rule and a home.
	domains map[[3]string][]int
}

// Layouts numbers the nodes by their places in the list.
func (n *Network) Layouts(hosts []topology.Host) *Layouts {
	return &Layouts{network: n, hosts: hosts, domains: map[[3]string][]int{}}
}

// Of returns the bundle of some waiting members, which are listed by shape. It also requires the preferred levels, but for the last few of each list.
func (l *Layouts) Of(w *Workload, shapes [][]*Pod, looser int) victim.Bundle {
	b := &bundler{Layouts: l, anchors: l.network.Anchors(w), shapes: len(shapes), looser: looser}
	var members []shapedPod
	for shape, pods := range shapes {
		for _, pod := range pods {
			members = append(members, shapedPod{pod, shape})
		}
	}
	return b.bundle(nil, l.network.Rule(w.Tally.Topology), members)
}

type shapedPod struct {
	*Pod
	shape int
}

type bundler struct {
	*Layouts
	anchors        Anchors
	shapes, looser int
}

func (b *bundler) bundle(set *gang.PodSet, rule *topology.Rule, members []shapedPod) victim.Bundle {
	bundle := victim.Bundle{Count: 1, DomainOf: b.domainsOf(rule.Tightened(b.looser), b.anchors[set]), Members: make([]int, b.shapes)}
	var sets []*gang.PodSet
	inside := map[*gang.PodSet][]shapedPod{}
	for _, member := range members {
		inner := gang.Together(member.Path, set)
		if inner == nil {
			bundle.Members[member.shape]++
			continue
		} else if inside[inner] == nil {
			sets = append(sets, inner)
		}
		inside[inner] = append(inside[inner], member)
	}
	// Those that have begun have no choice, and large ones have the least.
	slices.SortStableFunc(sets, func(x, y *gang.PodSet) int {
		return cmp.Or(min(1, len(b.anchors[y]))-min(1, len(b.anchors[x])), len(inside[y])-len(inside[x]))
	})
	for _, inner := range sets {
		next := b.bundle(inner, rule.Inner(inner.Topology, inner.SegmentSize > 0), inside[inner])
		if at := slices.IndexFunc(bundle.Inner, func(other victim.Bundle) bool { return alike(&other, &next) }); at >= 0 {
			bundle.Inner[at].Count++
		} else {
			bundle.Inner = append(bundle.Inner, next)
		}
	}
	return bundle
}

func alike(a, b *victim.Bundle) bool {
	sameDomains := len(a.DomainOf) == len(b.DomainOf) && (len(a.DomainOf) == 0 || &a.DomainOf[0] == &b.DomainOf[0])
	return sameDomains && a.Inner == nil && b.Inner == nil && slices.Equal(a.Members, b.Members)
}

// domainsOf is nil if the rule requires nothing.
func (l *Layouts) domainsOf(rule *topology.Rule, anchors []topology.Anchor) []int {
	if len(rule.Needs) == 0 {
		return nil
	}
	key := [3]string{strings.Join(rule.Needs, ","), strings.Join(rule.Path, ",")}
	home, started := rule.Home(anchors)
	if started {
		key[2] = "in " + home
	}
	if l.domains[key] == nil {
		numbers, domainOf := map[string]int{}, make([]int, len(l.hosts))
		for i, host := range l.hosts {
			name, inside := rule.DomainOf(host)
			if !inside || started && name != home {
				domainOf[i] = victim.NoDomain
				continue
			} else if _, known := numbers[name]; !known {
				numbers[name] = len(numbers)
			}
			domainOf[i] = numbers[name]
		}
		l.domains[key] = domainOf
	}
	return l.domains[key]
}
