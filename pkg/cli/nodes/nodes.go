// Package nodes maps a cluster's GPUs.
package nodes

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/packing"
	"muster.dev/muster/pkg/policy/topology"
)

// Report lists nodes by domain and name.
type Report struct {
	// Topology lists the levels of the domains, with commas, or is empty.
	Topology string `json:"topology,omitempty"`
	Total    GPUs   `json:"total"`
	Items    []Node `json:"items"`
}

// GPUs sorts each GPU into one state.
type GPUs struct {
	Used int64 `json:"used"`
	// Held GPUs run nothing, and are kept for a preemptor.
	Held int64 `json:"held"`
	Free int64 `json:"free"`
	// Stranded GPUs are idle, and have too little CPU or memory left beside them.
	Stranded int64 `json:"stranded"`
	// FreeInParts is the GPUs' worth that is idle on those that are used, where GPUs are shared or sliced.
	FreeInParts float64 `json:"freeInParts,omitempty"`
}

func (g *GPUs) add(other GPUs) {
	*g = GPUs{g.Used + other.Used, g.Held + other.Held, g.Free + other.Free, g.Stranded + other.Stranded,
		math.Round((g.FreeInParts+other.FreeInParts)*amount.Whole) / amount.Whole}
}

func (g GPUs) all() int64 { return g.Used + g.Held + g.Free + g.Stranded }

// Node is one row of the map.
type Node struct {
	Name string `json:"name"`
	// Domain is the Path with slashes. That has a value for each level.
	Domain string   `json:"domain,omitempty"`
	Path   []string `json:"path,omitempty"`
	GPUs   GPUs     `json:"gpus"`
	// Requested and Load are in percent of the node's CPU and memory. Load needs metrics-server.
	Requested map[v1.ResourceName]int64 `json:"requestedPercent"`
	Load      map[v1.ResourceName]int64 `json:"loadPercent,omitempty"`
	HeldFor   []string                  `json:"heldFor,omitempty"`
	// Closed says why the node takes no ordinary pod.
	Closed []string `json:"closed,omitempty"`
}

// ReadLoad returns metrics-server's readings by node, or none if it is missing, down or forbidden.
func ReadLoad(ctx context.Context, clients snapshot.Clients) map[string]amount.Amounts {
	items, _ := snapshot.List[unstructured.Unstructured](ctx, clients.Dynamic.Resource(metrics.SchemeGroupVersion.WithResource("nodes")).List, metav1.ListOptions{})
	load := map[string]amount.Amounts{}
	for _, item := range items {
		var reading metrics.NodeMetrics
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &reading) == nil {
			load[reading.Name] = amount.FromList(reading.Usage)
		}
	}
	return load
}

// New reports on the chosen nodes. With no levels it takes those that most gangs use, or else the HyperNodes' or the zone.
func New(s *snapshot.Snapshot, load map[string]amount.Amounts, levels topology.Levels, chosen labels.Selector) *Report {
	keys := s.Ledger.Network.Keys(levels)
	if levels == "" {
		keys = usualLevels(s)
	}
	r := &Report{Topology: strings.Join(keys, ","), Items: []Node{}}
	for _, room := range s.Rooms {
		if !chosen.Matches(labels.Set(room.Labels)) {
			continue
		}
		holders := sets.New[string]()
		for _, pod := range room.Nominees {
			holders.Insert(pod.Workload.String())
		}
		node := Node{Name: room.Name, GPUs: count(s, room), HeldFor: sets.List(holders), Closed: closures(room.Node),
			Requested: percents(room.Used, room.Allocatable), Load: percents(load[room.Name], room.Allocatable)}
		for _, key := range keys {
			value, _ := s.Ledger.Network.Value(room.Host(), key)
			node.Path = append(node.Path, value)
		}
		node.Domain = strings.Join(node.Path, "/")
		r.Total.add(node.GPUs)
		r.Items = append(r.Items, node)
	}
	slices.SortStableFunc(r.Items, func(a, b Node) int { return slices.Compare(a.Path, b.Path) })
	return r
}

func usualLevels(s *snapshot.Snapshot) []string {
	network, uses := s.Ledger.Network, map[topology.Levels]int{v1.LabelTopologyZone: 0, topology.AllTiers: 0}
	for workload := range s.Ledger.Workloads() {
		for levels := range sets.New(slices.Collect(workload.Tally.Levels)...) {
			uses[levels]++
		}
	}
	for _, levels := range slices.SortedFunc(maps.Keys(uses), func(a, b topology.Levels) int {
		return cmp.Or(uses[b]-uses[a], len(network.Keys(b))-len(network.Keys(a)), cmp.Compare(a, b))
	}) {
		keys := network.Keys(levels)
		if len(keys) > 0 && slices.ContainsFunc(s.Rooms, func(room *snapshot.Room) bool {
			value, _ := network.Value(room.Host(), keys[0])
			return value != ""
		}) {
			return keys
		}
	}
	return nil
}

// count takes a GPU as used if any part of it is. Slices from a device plugin fill one GPU's worth after another.
func count(s *snapshot.Snapshot, room *snapshot.Room) GPUs {
	fromPlugin := func(amounts amount.Amounts) float64 {
		own := maps.Clone(amounts)
		maps.DeleteFunc(own, func(name v1.ResourceName, _ int64) bool {
			return room.Status.Allocatable.Name(name, resource.DecimalSI).IsZero()
		})
		return math.Round(float64(fit.GPUs(own, room.Labels))/10) / 100
	}
	devices, all, used := s.Ledger.Devices.SupplyAmong(room.Name, fit.IsGPU), fromPlugin(room.Allocatable), fromPlugin(room.Used)
	total := int64(math.Ceil(all)) + devices.Total/amount.Whole
	gpus := GPUs{Used: int64(math.Ceil(used)) + devices.Total/amount.Whole - int64(devices.Untouched),
		FreeInParts: math.Round(max(0, min(all, math.Ceil(used))-used)*amount.Whole+float64(devices.Free-int64(devices.Untouched)*amount.Whole)) / amount.Whole}
	idle := max(0, total-gpus.Used)
	gpus.Held = min(idle, fit.GPUs(room.Held, room.Labels)/amount.Whole)
	size := packing.Size{GPUs: float64(total), MilliCPU: room.Allocatable[v1.ResourceCPU], Memory: room.Allocatable[v1.ResourceMemory]}
	gpus.Stranded = int64(packing.Stranded(size, packing.Size{GPUs: float64(idle - gpus.Held), MilliCPU: room.Free(v1.ResourceCPU), Memory: room.Free(v1.ResourceMemory)}))
	gpus.Free = idle - gpus.Held - gpus.Stranded
	return gpus
}

func percents(part, whole amount.Amounts) map[v1.ResourceName]int64 {
	if part == nil {
		return nil
	}
	shares := map[v1.ResourceName]int64{}
	for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory} {
		if whole[name] > 0 {
			shares[name] = int64(100*float64(part[name])/float64(whole[name]) + 0.5)
		}
	}
	return shares
}

func closures(node *v1.Node) []string {
	var closed []string
	if node.Spec.Unschedulable {
		closed = append(closed, "cordoned")
	}
	if slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status != v1.ConditionTrue }) {
		closed = append(closed, "not ready")
	}
	if slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == v1alpha1.OverloadedTaint }) {
		closed = append(closed, "overloaded")
	}
	return closed
}
