// Package gangs lists gangs with what keeps each waiting.
package gangs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/why"
	"muster.dev/muster/pkg/policy/gang"
)

// Report lists gangs by namespace and name.
type Report struct {
	Items  []Gang           `json:"items"`
	Hidden []snapshot.Sight `json:"hidden,omitempty"`

	namespace string
	now       time.Time
}

// Gang is a gang, or a group that has no pods yet.
type Gang struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Bound     int    `json:"bound"`
	Waiting   int    `json:"waiting"`
	Succeeded int    `json:"succeeded"`
	// Minimum is 0 if it is not known.
	Minimum  int       `json:"minimum"`
	Queue    string    `json:"queue,omitempty"`
	Priority int32     `json:"priority"`
	Created  time.Time `json:"created"`
	State    why.State `json:"state"`
	Cause    why.Cause `json:"cause,omitempty"`
	Remedies []string  `json:"remedies,omitempty"`
	// ExpectedStart is zero unless time limits give one.
	ExpectedStart time.Time `json:"expectedStart,omitzero"`
}

// New reports on the unfinished gangs of a namespace, or of all for "".
func New(e *why.Explainer, namespace string) *Report {
	r := &Report{Items: []Gang{}, Hidden: e.Hidden, namespace: namespace, now: e.Now}
	add := func(key gang.Key, item Gang, answer *why.Answer) {
		item.Namespace, item.Name, item.State, item.Cause, item.Remedies = key.Namespace, key.Name, answer.State, answer.Cause, answer.Remedies
		item.ExpectedStart = answer.ExpectedStart
		r.Items = append(r.Items, item)
	}
	formed := map[gang.Key]bool{}
	for workload := range e.Ledger.Workloads() {
		formed[workload.Key] = true
		if tally := workload.Tally; workload.IsGang() && r.covers(workload.Key) && tally.Placed+tally.Waiting+tally.Gated > 0 {
			add(workload.Key, Gang{Bound: tally.Placed, Waiting: tally.Waiting + tally.Gated, Succeeded: tally.Succeeded, Minimum: tally.Minimum,
				Queue: e.AdmissionOf(workload).Queue, Priority: tally.LowestPriority, Created: tally.Created}, e.Workload(workload))
		}
	}
	for _, group := range e.Groups {
		if !formed[group.Key] && group.Minimum > 0 && r.covers(group.Key) {
			add(group.Key, Gang{Minimum: group.Minimum, Queue: group.Queue, Created: group.Created}, e.Group(group))
		}
	}
	slices.SortFunc(r.Items, func(a, b Gang) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), a.Created.Compare(b.Created))
	})
	return r
}

func (r *Report) covers(key gang.Key) bool { return r.namespace == "" || key.Namespace == r.namespace }

// Print implements term.Report.
func (r *Report) Print(p *term.Printer) {
	switch {
	case len(r.Items) > 0:
	case r.namespace == "":
		p.Paragraph(term.Plain, "There are no gangs.")
		return
	default:
		p.Paragraph(term.Plain, fmt.Sprintf("There are no gangs in namespace %s. -A shows all namespaces.", r.namespace))
		return
	}
	table := term.NewTable("NAMESPACE", "NAME", "BOUND", "QUEUE", "PRIORITY", "AGE", "STARTS", "STATUS")
	for _, item := range r.Items {
		var namespace, priority, starts string
		if r.namespace == "" {
			namespace = item.Namespace
		}
		if p.Wide {
			priority = strconv.Itoa(int(item.Priority))
		}
		if !item.ExpectedStart.IsZero() {
			starts = term.Until(r.now, item.ExpectedStart)
		}
		minimum := "?"
		if item.Minimum > 0 {
			minimum = strconv.Itoa(item.Minimum)
		}
		table.Add(term.Text(namespace), term.Text(item.Name), term.Text(fmt.Sprint(item.Bound, "/", minimum)), term.Text(cmp.Or(item.Queue, "-")),
			term.Text(priority), term.Text(term.Age(r.now, item.Created)), term.Text(starts), item.status(p.Wide))
	}
	p.Table(table)
	snapshot.PrintHidden(p, r.Hidden)
}

func (g *Gang) status(wide bool) term.Cell {
	if g.State != why.Waiting {
		return term.Styled(term.Green, "running")
	}
	text := g.Cause.Summary()
	if g.Minimum > 0 && g.Bound+g.Succeeded >= g.Minimum {
		text = fmt.Sprintf("running; for %d more, %s", g.Waiting, text)
	}
	if wide {
		text += ". To start it: " + strings.Join(g.Remedies, "; and ")
	}
	return term.Styled(term.Yellow, text)
}
