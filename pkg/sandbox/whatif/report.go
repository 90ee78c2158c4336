package whatif

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/sandbox"
)

// Report is what the scheduler did with a cluster.
type Report struct {
	Nodes   int         `json:"nodes"`
	Placed  []Placement `json:"placed"`
	Evicted []Eviction  `json:"evicted"`
	Waiting []Wait      `json:"waiting"`
	// Skipped counts the objects that were not loaded, by kind.
	Skipped map[string]int `json:"skipped,omitempty"`
}

// Placement is a pod that got a node.
type Placement struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Workload is its gang, or the pod itself.
	Workload string `json:"work"`
}

// Eviction is a pod that lost its node.
type Eviction struct {
	Pod    string `json:"pod"`
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// Wait is a gang, a pod or a Job that was left waiting.
type Wait struct {
	// Pods is 0 for a Job that could not create them.
	Pods int `json:"pods"`
	*why.Answer
}

func (r *run) report(ctx context.Context, before []*v1.Pod, skipped map[string]int) (*Report, error) {
	clients := snapshot.Clients{Kube: r.Client, Dynamic: r.Dynamic}
	after, err := snapshot.Load(ctx, clients, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	explainer, err := why.NewExplainer(ctx, clients, after, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	jobs, err := snapshot.List[batchv1.Job](ctx, r.Client.BatchV1().Jobs(metav1.NamespaceAll).List, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	report := &Report{Nodes: len(after.Nodes), Placed: []Placement{}, Evicted: []Eviction{}, Waiting: []Wait{}, Skipped: skipped}
	wasBound, waitingOwners := sets.New[types.UID](), sets.New[types.UID]()
	for _, pod := range before {
		if pod.Spec.NodeName != "" {
			wasBound.Insert(pod.UID)
		}
	}
	for _, object := range after.Pods {
		if pod := after.Ledger.Pod(object.UID); pod != nil && pod.Stage == gang.Placed && !wasBound.Has(object.UID) {
			report.Placed = append(report.Placed, Placement{Pod: klog.KObj(object).String(), Node: pod.Node, Workload: pod.Workload.String()})
		} else if owner := metav1.GetControllerOf(object); owner != nil && object.Spec.NodeName == "" {
			waitingOwners.Insert(owner.UID)
		}
	}
	for _, pod := range r.Evicted("") {
		if mark := sandbox.Condition(pod, v1.DisruptionTarget); mark.Status == v1.ConditionTrue {
			report.Evicted = append(report.Evicted, Eviction{Pod: klog.KObj(pod).String(), Node: pod.Spec.NodeName, Reason: strings.TrimPrefix(mark.Message, "muster: ")})
		}
	}
	addWait := func(subject string, pods int, answer *why.Answer) {
		answer.Subject, answer.Waited = subject, ""
		if answer.State == why.Waiting {
			report.Waiting = append(report.Waiting, Wait{pods, answer})
		}
	}
	for workload := range after.Ledger.Workloads() {
		if pods := workload.Tally.Waiting + workload.Tally.Gated; pods > 0 {
			addWait(workload.String(), pods, explainer.Workload(workload))
		}
	}
	for _, job := range jobs {
		if !waitingOwners.Has(job.UID) {
			addWait("job "+klog.KObj(job).String(), 0, explainer.Job(job))
		}
	}
	slices.SortFunc(report.Waiting, func(a, b Wait) int { return cmp.Compare(a.Subject, b.Subject) })
	return report, nil
}

// Print implements term.Report.
func (r *Report) Print(p *term.Printer) {
	waiting := 0
	for _, wait := range r.Waiting {
		waiting += wait.Pods
	}
	p.Paragraph(term.Bold, fmt.Sprintf("On %s, muster placed %s, evicted %d and left %d waiting.",
		term.Count(r.Nodes, "node"), term.Count(len(r.Placed), "pod"), len(r.Evicted), waiting))

	nodes := map[string][]string{}
	for _, placed := range r.Placed {
		nodes[placed.Workload] = append(nodes[placed.Workload], placed.Node)
	}
	table := term.NewTable("PLACED", "PODS", "NODES")
	for _, workload := range slices.Sorted(maps.Keys(nodes)) {
		table.Add(term.Text(workload), term.Text(fmt.Sprint(len(nodes[workload]))), term.Text(term.List(sets.List(sets.New(nodes[workload]...)))))
	}
	section(p, table, len(nodes))

	byReason := map[string][]Eviction{}
	for _, evicted := range r.Evicted {
		byReason[evicted.Reason] = append(byReason[evicted.Reason], evicted)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		table = term.NewTable("EVICTED", "NODE")
		for _, evicted := range byReason[reason] {
			table.Add(term.Text(evicted.Pod), term.Text(evicted.Node))
		}
		section(p, table, len(byReason[reason]))
		p.Paragraph(term.Yellow, reason, term.Span{Text: "  "})
	}

	table = term.NewTable("WAITING", "PODS", "WHY")
	for _, wait := range r.Waiting {
		table.Add(term.Text(wait.Subject), term.Text(fmt.Sprint(wait.Pods)), term.Text(wait.Cause.Summary()+". To start it: "+strings.Join(wait.Remedies, "; and ")))
	}
	section(p, table, len(r.Waiting))

	var skipped []string
	for _, kind := range slices.Sorted(maps.Keys(r.Skipped)) {
		skipped = append(skipped, fmt.Sprintf("%s (%d)", kind, r.Skipped[kind]))
	}
	if len(skipped) > 0 {
		p.Line()
		p.Paragraph(term.Faint, "Not loaded: "+strings.Join(skipped, ", ")+".")
	}
}

func section(p *term.Printer, table *term.Table, rows int) {
	if rows > 0 {
		p.Line()
		p.Table(table)
	}
}
