package topology

import (
	"cmp"
	"slices"
	"strings"
)

// Rule is a Constraint on one fabric, inside the rules of the sets around it.
type Rule struct {
	fabric *Fabric
	// Needs has the required keys. A node without one of them is in no domain.
	Needs []string
	// Path has the keys that tell the required domains apart: Needs, and those that a preference lists before them.
	Path []string
	// Few has the preferred keys that Path leaves open.
	Few []string

	inner map[innerKey]*Rule
}

type innerKey struct {
	Constraint
	segment bool
}

// Anchor is a member that has its node.
type Anchor struct {
	Host
	Rank Rank
}

// Rule returns a gang's rule. It holds until the HyperNodes change.
func (f *Fabric) Rule(constraint Constraint) *Rule {
	return (&Rule{fabric: f}).resolve(constraint, false)
}

// Inner returns the rule of a role or a segment. Equal constraints give the same pointer.
func (r *Rule) Inner(constraint Constraint, segment bool) *Rule {
	key := innerKey{constraint, segment}
	if r.inner[key] == nil {
		if r.inner == nil {
			r.inner = map[innerKey]*Rule{}
		}
		r.inner[key] = r.resolve(constraint, segment)
	}
	return r.inner[key]
}

func (r *Rule) resolve(constraint Constraint, segment bool) *Rule {
	rule, preferred := &Rule{fabric: r.fabric, Needs: r.fabric.Keys(constraint.Required)}, r.fabric.Keys(constraint.Preferred)
	inherited := r.Few
	if len(rule.Needs) > 0 {
		narrowest := rule.Needs[len(rule.Needs)-1]
		before := func(keys []string) []string { return keys[:max(0, slices.Index(keys, narrowest))] }
		rule.Path = union(before(r.Few), before(preferred), rule.Needs)
		// A segment's level that the gang does not list is taken to be below those that it does.
		if segment && !slices.Contains(r.Few, narrowest) {
			inherited = nil
		}
	}
	if len(preferred) == 0 {
		preferred = inherited
	}
	rule.Few = slices.DeleteFunc(slices.Clone(preferred), func(key string) bool { return slices.Contains(rule.Path, key) })
	return rule
}

// Tightened requires all but the last few of the preferred levels.
func (r *Rule) Tightened(looser int) *Rule {
	keys := r.Few[:max(0, len(r.Few)-looser)]
	return &Rule{fabric: r.fabric, Needs: union(r.Needs, keys), Path: union(r.Path, keys), Few: r.Few[len(keys):]}
}

// Lacks returns a required key that the node does not have, or "".
func (r *Rule) Lacks(host Host) string {
	for _, key := range r.Needs {
		if _, has := r.fabric.Value(host, key); !has {
			return key
		}
	}
	return ""
}

// DomainOf names the node's required domain by its path, such as "block-1/rack-2". It is false if the node is in none.
func (r *Rule) DomainOf(host Host) (string, bool) {
	values := make([]string, len(r.Path))
	for i, key := range r.Path {
		values[i], _ = r.fabric.Value(host, key)
	}
	return strings.Join(values, "/"), r.Lacks(host) == ""
}

// Home names the required domain that most of the anchors are in. It is false if none is in any.
func (r *Rule) Home(anchors []Anchor) (home string, started bool) {
	if len(r.Needs) == 0 {
		return "", false
	}
	counts := map[string]int{}
	for _, anchor := range anchors {
		if name, inside := r.DomainOf(anchor.Host); inside {
			counts[name]++
			if !started || cmp.Or(counts[name]-counts[home], cmp.Compare(home, name)) > 0 {
				home, started = name, true
			}
		}
	}
	return home, started
}

// Allows reports whether members on these nodes would be in one required domain, and at home if the anchors have one.
func (r *Rule) Allows(hosts []Host, anchors []Anchor) bool {
	home, known := r.Home(anchors)
	for _, host := range hosts {
		name, inside := r.DomainOf(host)
		if !inside || known && name != home {
			return false
		}
		home, known = name, true
	}
	return true
}
