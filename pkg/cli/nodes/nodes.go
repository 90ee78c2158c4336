// Package nodes maps a cluster's GPUs.
package nodes

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/topology"
)

// Report lists nodes by domain and name.
type Report struct {
	// Topology lists the levels of the domains, with commas, or is empty.
	Topology string           `json:"topology,omitempty"`
	Total    GPUs             `json:"total"`
	Models   []Model          `json:"models"`
	Items    []Node           `json:"items"`
	Hidden   []snapshot.Sight `json:"hidden,omitempty"`
}

// Node is one row of the map.
type Node struct {
	Name string `json:"name"`
	// Domain is the Path with slashes. That has a value for each level.
	Domain string   `json:"domain,omitempty"`
	Path   []string `json:"path,omitempty"`
	// Model is that of its GPUs, if a label or a DRA driver tells.
	Model string `json:"model,omitempty"`
	GPUs  GPUs   `json:"gpus"`
	// Requested and Load are in percent of the node's CPU and memory. Load needs metrics-server.
	Requested   map[v1.ResourceName]int64 `json:"requestedPercent"`
	Load        map[v1.ResourceName]int64 `json:"loadPercent,omitempty"`
	HeldFor     []string                  `json:"heldFor,omitempty"`
	ReservedFor []string                  `json:"reservedFor,omitempty"`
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
	r := &Report{Topology: strings.Join(keys, ","), Items: []Node{}, Hidden: s.Hidden}
	models := modelsOfDevices(s)
	for _, room := range s.Rooms {
		if !chosen.Matches(labels.Set(room.Labels)) {
			continue
		}
		holders := sets.New[string]()
		for _, pod := range room.Nominees {
			holders.Insert(pod.Workload.String())
		}
		node := Node{Name: room.Name, Model: cmp.Or(modelOf(room.Node), models[room.Name]), GPUs: count(s, room), HeldFor: sets.List(holders),
			Closed: closures(room.Node), Load: percents(load[room.Name], room.Allocatable)}
		if s.Sees(snapshot.OtherPods) {
			node.Requested = percents(room.Used, room.Allocatable)
		}
		for _, reserver := range room.Reservers {
			node.ReservedFor = append(node.ReservedFor, reserver.Workload.String())
		}
		for _, key := range keys {
			value, _ := s.Ledger.Network.Value(room.Host(), key)
			node.Path = append(node.Path, value)
		}
		node.Domain = strings.Join(node.Path, "/")
		r.Total.add(node.GPUs)
		r.Items = append(r.Items, node)
	}
	slices.SortStableFunc(r.Items, func(a, b Node) int { return slices.Compare(a.Path, b.Path) })
	r.Models = totalsByModel(r.Items)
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
