// Package why explains why a pod, a gang or an owner of pods does not run, and what would start it.
package why

import (
	"fmt"
	"strings"
	"time"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
)

// State is where the subject stands.
type State string

// The states.
const (
	Waiting     State = "Waiting"
	Placed      State = "Placed"
	Finished    State = "Finished"
	Evicted     State = "Evicted"
	Terminating State = "Terminating"
	// Idle is an owner that has no pods, and is not known to want any.
	Idle State = "Idle"
)

// Cause is the first thing in a waiting subject's way.
type Cause string

// The causes.
const (
	Suspended      Cause = "Suspended"
	PodsRefused    Cause = "PodsRefused"
	NotAdmitted    Cause = "NotAdmitted"
	Gated          Cause = "Gated"
	InvalidGang    Cause = "InvalidGang"
	GroupPending   Cause = "GroupPending"
	MembersMissing Cause = "MembersMissing"
	QueueRefuses   Cause = "QueueRefuses"
	QueuePaused    Cause = "QueuePaused"
	UnusableClaim  Cause = "UnusableClaim"
	QueueLimit     Cause = "QueueLimit"
	StrictOrder    Cause = "StrictOrder"
	Preempting     Cause = "Preempting"
	RoomHeld       Cause = "RoomHeld"
	NoSuitableNode Cause = "NoSuitableNode"
	NodesFull      Cause = "NodesFull"
	Topology       Cause = "Topology"
	NodesHot       Cause = "NodesHot"
	OtherFilter    Cause = "OtherFilter"
	SlowPlanning   Cause = "SlowPlanning"
	SchedulerError Cause = "SchedulerError"
	NoAnswer       Cause = "NoAnswer"
)

// Summary says a cause in a few words.
func (c Cause) Summary() string { return summaries[c] }

var summaries = map[Cause]string{
	Suspended:      "it is suspended",
	PodsRefused:    "pods were refused",
	NotAdmitted:    "not yet admitted to a ResourceQuota",
	Gated:          "a scheduling gate is closed",
	InvalidGang:    "the gang is not defined properly",
	GroupPending:   "it has no PodGroup yet",
	MembersMissing: "members are missing",
	QueueRefuses:   "its queue refuses it",
	QueuePaused:    "its queue is paused",
	UnusableClaim:  "a DRA claim is missing or invalid",
	SlowPlanning:   "planning it takes long",
	QueueLimit:     "a queue is at its limit",
	StrictOrder:    "other work is first in line",
	Preempting:     "its victims are exiting",
	RoomHeld:       "room is held for other work",
	NoSuitableNode: "no node suits it",
	NodesFull:      "the nodes are full",
	Topology:       "no topology domain has room",
	NodesHot:       "the nodes are too loaded",
	OtherFilter:    "a filter refuses the nodes",
	SchedulerError: "the scheduler met an error",
	NoAnswer:       "no scheduler has answered",
}

// Answer is the chain of conditions that the subject must pass.
type Answer struct {
	Subject string `json:"subject"`
	State   State  `json:"state"`
	// Waited is empty unless it waits, and the time is known.
	Waited string `json:"waited,omitempty"`
	Cause  Cause  `json:"cause,omitempty"`
	// ExpectedStart is zero unless time limits give one.
	ExpectedStart time.Time `json:"expectedStart,omitzero"`
	Steps         []Step    `json:"steps"`
	// Remedies are the changes that would start it. It takes all of them.
	Remedies []string         `json:"remedies,omitempty"`
	Hidden   []snapshot.Sight `json:"hidden,omitempty"`
}

// Step is one link of the chain.
type Step struct {
	Topic   string  `json:"topic"`
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"text"`
}

// Verdict says whether a step is in the way.
type Verdict string

// The verdicts.
const (
	Passes Verdict = "ok"
	Blocks Verdict = "blocks"
	Note   Verdict = "note"
)

func (a *Answer) add(verdict Verdict, topic, format string, args ...any) {
	a.Steps = append(a.Steps, Step{Topic: topic, Verdict: verdict, Text: fmt.Sprintf(format, args...)})
}

// block adds a step that is in the way. The first is the cause.
func (a *Answer) block(cause Cause, topic, format string, args ...any) {
	if a.Cause == "" {
		a.Cause = cause
	}
	a.add(Blocks, topic, format, args...)
}

func (a *Answer) remedy(format string, args ...any) {
	a.Remedies = append(a.Remedies, fmt.Sprintf(format, args...))
}

// Print implements term.Report.
func (a *Answer) Print(p *term.Printer) {
	p.Paragraph(term.Bold, a.Headline())
	if len(a.Steps) > 0 {
		p.Line()
	}
	for _, step := range a.Steps {
		mark := map[Verdict]term.Span{Passes: {Style: term.Green, Text: "  ok    "}, Blocks: {Style: term.Red, Text: "  STOP  "}, Note: {Text: "        "}}[step.Verdict]
		p.Paragraph(term.Plain, step.Text, mark, term.Span{Style: term.Bold, Text: fmt.Sprintf("%-11s", step.Topic)})
	}
	snapshot.PrintHidden(p, a.Hidden)
	lead := "To start it: "
	for i, remedy := range a.Remedies {
		if i == 0 {
			p.Line()
		}
		p.Paragraph(term.Plain, remedy+".", term.Span{Style: term.Bold, Text: lead})
		lead = "        and: "
	}
}

// Headline is the answer in one sentence.
func (a *Answer) Headline() string {
	subject := strings.ToUpper(a.Subject[:1]) + a.Subject[1:]
	switch a.State {
	case Waiting:
		if a.Waited == "" {
			return fmt.Sprintf("%s waits: %s.", subject, a.Cause.Summary())
		}
		return fmt.Sprintf("%s has waited %s: %s.", subject, a.Waited, a.Cause.Summary())
	case Placed:
		return subject + " is scheduled."
	case Evicted:
		return subject + " was evicted."
	case Terminating:
		return subject + " is being deleted."
	case Idle:
		return subject + " has no pods."
	default:
		return subject + " has finished."
	}
}
