package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/topology"
)

// Bar is what keeps a pod off a node however empty it is.
type Bar struct {
	Kind BarKind
	// Detail is the taint, the resource or the label.
	Detail string
}

// BarKind is in the order that a node is checked, so a later one came closer.
type BarKind int

// The kinds.
const (
	Unselected BarKind = iota
	Unlabelled
	TooSmall
	UnsuitedDevices
	Tainted
	Cordoned
)

// Shape is members that are alike.
type Shape struct {
	Pod *ledger.Pod
	// Pods and Charges have one entry for each member.
	Pods    []*ledger.Pod
	Charges []amount.Amounts
	*Reach
}

// Reach is where a kind of pod could go in an empty cluster.
type Reach struct {
	// Key is equal for pods of one kind.
	Key string
	// Needs is what such a pod takes of a node.
	Needs    amount.Amounts
	Suitable []*snapshot.Room
	// Barred counts the other nodes. Cordoned has those of them that only a cordon bars.
	Barred   map[Bar]int
	Cordoned []*snapshot.Room

	suitable sets.Set[string]
}

// Suits reports whether a node is among the Suitable.
func (r *Reach) Suits(node string) bool { return r.suitable.Has(node) }

// Shapes sorts a waiter's starters by kind, the largest first.
func (c *Calculator) Shapes(waiter *snapshot.Waiter) []*Shape {
	var shapes []*Shape
	rule := c.RuleOf(waiter)
	for i, pod := range waiter.Starters {
		reach := c.reachOf(pod, rule)
		at := slices.IndexFunc(shapes, func(shape *Shape) bool { return shape.Reach == reach })
		if at < 0 {
			at, shapes = len(shapes), append(shapes, &Shape{Pod: pod, Reach: reach})
		}
		shapes[at].Pods, shapes[at].Charges = append(shapes[at].Pods, pod), append(shapes[at].Charges, waiter.Charges[i])
	}
	slices.SortStableFunc(shapes, func(a, b *Shape) int {
		return cmp.Or(cmp.Compare(GPUs(b.Needs, nil), GPUs(a.Needs, nil)), cmp.Compare(b.Pod.Requests[v1.ResourceCPU], a.Pod.Requests[v1.ResourceCPU]))
	})
	return shapes
}

func (c *Calculator) reachOf(pod *ledger.Pod, rule *topology.Rule) *Reach {
	spec, claims := &pod.Object.Spec, c.OwnClaims(pod)
	claimsKey := dra.KeyOf(claims)
	key := fmt.Sprint(pod.Requests, claimsKey, spec.NodeSelector, spec.Affinity.String(), rule.Needs)
	for i := range spec.Tolerations {
		key += spec.Tolerations[i].String()
	}
	if c.reaches[key] == nil {
		reach, required := &Reach{Key: key, Needs: c.Needs(pod), Barred: map[Bar]int{}, suitable: sets.New[string]()}, nodeaffinity.GetRequiredNodeAffinity(pod.Object)
		names := reach.Needs.Names()
		for _, room := range c.Rooms {
			switch bar, barred := barOf(pod, reach.Needs, names, required, rule, room); {
			case barred && bar.Kind != Cordoned:
				reach.Barred[bar]++
			case len(claims) > 0 && c.Ledger.Devices.Outlook(room.Name, claimsKey, claims).Hopeless:
				reach.Barred[Bar{Kind: UnsuitedDevices}]++
			case barred:
				reach.Barred[bar]++
				reach.Cordoned = append(reach.Cordoned, room)
			default:
				reach.Suitable = append(reach.Suitable, room)
				reach.suitable.Insert(room.Name)
			}
		}
		c.reaches[key] = reach
	}
	return c.reaches[key]
}

func barOf(pod *ledger.Pod, needs amount.Amounts, names []v1.ResourceName, required nodeaffinity.RequiredNodeAffinity, rule *topology.Rule, room *snapshot.Room) (Bar, bool) {
	if matches, err := required.Match(room.Node); err != nil || !matches {
		return Bar{Kind: Unselected}, true
	}
	if key := rule.Lacks(room.Host()); key != "" {
		return Bar{Unlabelled, key}, true
	}
	for _, name := range names {
		if room.Allocatable[name] < needs[name] {
			return Bar{TooSmall, string(name)}, true
		}
	}
	tolerations := pod.Object.Spec.Tolerations
	// The overload taint comes and goes with load, which the scheduler reports itself.
	if taint, found := corev1helpers.FindMatchingUntoleratedTaint(klog.Logger{}, room.Spec.Taints, tolerations, func(taint *v1.Taint) bool {
		return taint.Effect != v1.TaintEffectPreferNoSchedule && taint.Key != v1alpha1.OverloadedTaint && taint.Key != v1.TaintNodeUnschedulable
	}, true); found {
		return Bar{Tainted, taint.ToString()}, true
	}
	cordon := &v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}
	return Bar{Kind: Cordoned}, room.Spec.Unschedulable && !corev1helpers.TolerationsTolerateTaint(klog.Logger{}, tolerations, cordon, true)
}

// Bars returns the bars, the one that came closest first.
func (r *Reach) Bars() []Bar {
	return slices.SortedFunc(maps.Keys(r.Barred), func(a, b Bar) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), r.Barred[b]-r.Barred[a], cmp.Compare(a.Detail, b.Detail))
	})
}

var gpuResources = config.DefaultGPUResources()

// GPUs adds up, in thousandths, the resources that count as GPUs by default. The node's labels may be nil.
func GPUs(amounts amount.Amounts, nodeLabels map[string]string) int64 {
	sum := amounts.GPUs(gpuResources, nodeLabels)
	for name, value := range amounts {
		if isUnnamedGPU(name) {
			sum += value
		}
	}
	return sum
}

// IsGPU also takes a device class that has no resource name for one of GPUs, if it is named as NVIDIA, AMD and Intel name theirs.
func IsGPU(name v1.ResourceName) bool { return gpuResources.Has(name) || isUnnamedGPU(name) }

func isUnnamedGPU(name v1.ResourceName) bool {
	class, implicit := dra.ClassOfImplicit(name)
	return implicit && strings.HasPrefix(class, "gpu.")
}
