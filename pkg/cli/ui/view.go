package ui

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/jobs"
	"muster.dev/muster/pkg/cli/nodes"
	"muster.dev/muster/pkg/cli/queues"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/subject"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
)

// view is all that the page shows, but for the answers of why.
type view struct {
	Now time.Time `json:"now"`
	// Namespace is set if the user sees only the pods in it.
	Namespace string `json:"namespace,omitempty"`
	// NoPods means that the user does not even see those.
	NoPods bool             `json:"noPods,omitempty"`
	Hidden []snapshot.Sight `json:"hidden"`
	Levels []string         `json:"levels"`
	Total  nodes.GPUs       `json:"total"`
	Models []nodes.Model    `json:"models"`
	Nodes  []node           `json:"nodes"`
	Queues []queue          `json:"queues"`
	Jobs   []job            `json:"jobs"`
}

type node struct {
	Name   string     `json:"name"`
	Path   []string   `json:"path,omitempty"`
	Model  string     `json:"model,omitempty"`
	Closed []string   `json:"closed,omitempty"`
	GPUs   nodes.GPUs `json:"gpus"`
	// Used, Held and Reserved say for whom. They may add up to more or less than GPUs has, which counts whole ones that are idle.
	Used     []share `json:"used,omitempty"`
	Held     []share `json:"held,omitempty"`
	Reserved []share `json:"reserved,omitempty"`
}

// share is one job's GPUs on a node.
type share struct {
	Job   string  `json:"job"`
	Queue string  `json:"queue,omitempty"`
	GPUs  float64 `json:"gpus"`
}

// queue has GPUs only. Guaranteed and Limit are nil if it has none.
type queue struct {
	Name       string   `json:"name"`
	Depth      int      `json:"depth"`
	Used       float64  `json:"used"`
	Pending    float64  `json:"pending"`
	Reserved   float64  `json:"reserved"`
	Guaranteed *float64 `json:"guaranteed"`
	Limit      *float64 `json:"limit"`
	GPUHours   *float64 `json:"gpuHours"`
	Paused     bool     `json:"paused"`
	Problem    string   `json:"problem,omitempty"`
}

type job struct {
	jobs.Job
	Status string `json:"status"`
}

func newView(s *snapshot.Snapshot, options Options) *view {
	gpuMap := nodes.New(s, nil, options.Levels, labels.Everything())
	v := &view{Now: s.Now, Hidden: append([]snapshot.Sight{}, s.Hidden...), Total: gpuMap.Total, Models: gpuMap.Models,
		Levels: append([]string{}, gpuMap.LevelNames()...), Nodes: []node{}, Queues: []queue{}, Jobs: []job{}}
	if !s.Sees(snapshot.OtherPods) {
		v.Namespace, v.NoPods = options.Namespace, s.PodsRefusal != nil
	}
	for _, item := range gpuMap.Items {
		if item.GPUs.All() > 0 {
			v.Nodes = append(v.Nodes, newNode(s, item))
		}
	}
	tree := queues.New(s)
	accounts := tree.Accounts(s).Items
	for i, item := range tree.Items {
		own := s.Ledger.Quotas.Queue(item.Name)
		v.Queues = append(v.Queues, queue{Name: item.Name, Depth: max(0, len(own.Path())-1), Used: ptr.Deref(gpusIn(item.Used), 0), Pending: ptr.Deref(gpusIn(item.Pending), 0),
			Reserved: ptr.Deref(gpusIn(item.Reserved), 0), Guaranteed: gpusIn(item.Guaranteed), Limit: gpusIn(item.Limit), GPUHours: accounts[i].GPUHours, Paused: own.PausedBy() != nil, Problem: item.Problem})
	}
	for _, item := range jobs.New(why.WithoutEvents(s), jobs.Filter{Namespace: v.Namespace}).Items {
		v.Jobs = append(v.Jobs, job{item, item.Status()})
	}
	return v
}

// gpusIn returns nil for a list that names no GPU.
func gpusIn(list v1.ResourceList) *float64 {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(list)), fit.IsGPU) {
		return nil
	}
	return new(float64(fit.GPUs(amount.FromList(list), nil)) / amount.Whole)
}

func newNode(s *snapshot.Snapshot, item nodes.Node) node {
	n, room := node{Name: item.Name, Path: item.Path, Model: item.Model, Closed: item.Closed, GPUs: item.GPUs}, s.Room(item.Name)
	for _, pod := range room.Pods {
		n.Used = addShare(n.Used, pod.Workload, pod.Queue(), float64(jobs.GPUsOf(s, pod))/amount.Whole)
	}
	for _, pod := range room.Nominees {
		n.Held = addShare(n.Held, pod.Workload, s.Waiter(pod.Workload).Queue, float64(fit.GPUs(s.Needs(pod), room.Labels))/amount.Whole)
	}
	for _, waiter := range room.Reservers {
		n.Reserved = addShare(n.Reserved, waiter.Workload, waiter.Queue, waiter.Estimate.ReservedNodes[room.Name])
	}
	slices.SortStableFunc(n.Used, func(a, b share) int { return cmp.Compare(a.Queue, b.Queue) })
	return n
}

func addShare(shares []share, workload *ledger.Workload, queue string, gpus float64) []share {
	if gpus <= 0 {
		return shares
	}
	named := subject.Of(workload)
	id := named.Namespace + "/" + named.Kind + "/" + named.Name
	if at := slices.IndexFunc(shares, func(other share) bool { return other.Job == id }); at >= 0 {
		shares[at].GPUs += gpus
		return shares
	}
	return append(shares, share{id, queue, gpus})
}
