package queues

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/jobs"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/policy/quota"
)

// Detail is one queue, first among the Items, with those below it and their work.
type Detail struct {
	*Report
	// First has the work that goes before others of its priority, as namespace/name.
	First []string `json:"first,omitempty"`
	// NamespaceSelector is empty if any namespace may use the queue.
	NamespaceSelector string `json:"namespaceSelector,omitempty"`
	// UserLimit is what no user passes.
	UserLimit v1.ResourceList `json:"userLimit,omitempty"`
	Users     []User          `json:"users,omitempty"`
	Jobs      []jobs.Job      `json:"jobs"`

	queue *quota.Queue
	work  *jobs.Report
}

// User adds up one user's jobs.
type User struct {
	Name        string  `json:"name"`
	GPUs        float64 `json:"gpus"`
	WaitingGPUs float64 `json:"waitingGPUs"`
}

// NewDetail reports on one queue.
func NewDetail(e *why.Explainer, queue *quota.Queue) *Detail {
	d := &Detail{Report: newTree(e.Snapshot, queue), queue: queue, work: jobs.New(e, jobs.Filter{Queue: queue.Name})}
	d.Jobs = d.work.Items
	d.First = slices.SortedFunc(maps.Keys(queue.First), func(a, b string) int { return queue.First[a] - queue.First[b] })
	if queue.Namespaces != nil {
		d.NamespaceSelector = queue.Namespaces.String()
	}
	if queue.PerUser != nil {
		d.UserLimit = queue.PerUser.Limit.List()
	}
	users := map[string]User{}
	for _, job := range d.Jobs {
		if sum := users[job.User]; job.User != "" {
			users[job.User] = User{job.User, sum.GPUs + job.GPUs, sum.WaitingGPUs + job.WaitingGPUs}
		}
	}
	d.Users = slices.SortedFunc(maps.Values(users), func(a, b User) int { return cmp.Or(cmp.Compare(b.GPUs, a.GPUs), cmp.Compare(a.Name, b.Name)) })
	return d
}

// Print implements term.Report.
func (d *Detail) Print(p *term.Printer) {
	for _, fact := range d.facts() {
		if fact[1] != "" {
			p.Paragraph(term.Plain, fact[1], term.Span{Style: term.Bold, Text: fmt.Sprintf("%-12s", fact[0])})
		}
	}
	p.Line()
	d.printTree(p)
	if len(d.Users) > 0 {
		table := term.NewTable("USER", "GPUS", "WAITING")
		for _, user := range d.Users {
			table.Add(term.Text(user.Name), term.Text(term.Number(rounded(user.GPUs))), term.Text(term.Number(rounded(user.WaitingGPUs))))
		}
		p.Line()
		p.Table(table)
	}
	if len(d.Jobs) > 0 {
		p.Line()
		d.work.PrintTable(p)
	}
	snapshot.PrintHidden(p, d.Hidden)
}

func (d *Detail) facts() [][2]string {
	queue, details := d.queue, d.Items[0].details(true)
	state, order, borrowing, users := "open", string(v1alpha1.BestEffortFIFO), "other queues may reclaim what it borrows", ""
	if problem := cmp.Or(queue.Problem, queue.Pause()); problem != nil {
		state = problem.Message
	}
	if !queue.Reclaimable {
		borrowing = "only a higher priority takes what it borrows"
	}
	if queue.PerUser != nil {
		users = "each " + cmp.Or(queue.PerUser.Label, "namespace") + " takes turns"
		for _, name := range names(d.UserLimit) {
			users += fmt.Sprintf(", up to %s %s", quantity(d.UserLimit, name, ""), name)
		}
	}
	return [][2]string{
		{"Queue", queue.Name}, {"State", state}, {"Parent", queue.Parent}, {"Weight", details[0]}, {"Order", cmp.Or(details[1], order)},
		{"Borrowing", borrowing}, {"Namespaces", cmp.Or(d.NamespaceSelector, "any")}, {"Users", users}, {"Time limit", details[2]},
		{"First", strings.Join(d.First, ", ")}, {"GPU-hours", details[3]},
	}
}

func rounded(value float64) float64 { return math.Round(100*value) / 100 }
