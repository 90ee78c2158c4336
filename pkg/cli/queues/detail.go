package queues

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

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
	if level := queue.UserKeeper(); level != nil {
		d.UserLimit = level.PerUser.Limit.List()
	}
	users := map[string]User{}
	for _, job := range d.Jobs {
		if name := job.UserIn(queue); name != "" {
			users[name] = User{name, users[name].GPUs + job.GPUs, users[name].WaitingGPUs + job.WaitingGPUs}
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
	setBy := func(level *quota.Queue) string {
		if level.Name == queue.Name {
			return ""
		}
		return ", as " + level.Name + " sets"
	}
	var limit string
	var shortest time.Duration
	for _, level := range queue.Path() {
		if level.TimeLimit > 0 && (shortest == 0 || level.TimeLimit < shortest) {
			shortest, limit = level.TimeLimit, duration.HumanDuration(level.TimeLimit)+setBy(level)
		}
	}
	if level := queue.UserKeeper(); level != nil {
		users = "each " + cmp.Or(level.PerUser.Label, "namespace") + " takes turns"
		for _, name := range names(d.UserLimit) {
			users += fmt.Sprintf(", up to %s %s", quantity(d.UserLimit, name, ""), name)
		}
		users += setBy(level)
	}
	return [][2]string{
		{"Queue", queue.Name}, {"State", state}, {"Parent", queue.Parent}, {"Weight", details[0]}, {"Order", cmp.Or(details[1], order)},
		{"Borrowing", borrowing}, {"Namespaces", cmp.Or(d.NamespaceSelector, "any")}, {"Users", users}, {"Time limit", limit},
		{"First", strings.Join(d.First, ", ")}, {"GPU-hours", details[3]},
	}
}

func rounded(value float64) float64 { return math.Round(100*value) / 100 }
