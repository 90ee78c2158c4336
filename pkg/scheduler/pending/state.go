package pending

import "slices"

// State is where a waiting workload stands in its life cycle. Only Queue.move changes it.
type State string

// The states, as doc/architecture.md draws them.
const (
	// Inadmissible workloads are out of the line: they are under review, or a plugin has not admitted them.
	Inadmissible State = "Inadmissible"
	// Ready workloads wait for their turn.
	Ready State = "Ready"
	// Planning is the state of the one workload whose turn it is.
	Planning State = "Planning"
	// Binding workloads have members in kube-scheduler's cycle.
	Binding State = "Binding"
	// BackingOff workloads wait out a delay after an error.
	BackingOff State = "BackingOff"
	// Rejected pods were refused in Reserve or Permit, and wait for an event that the plugin cares about.
	Rejected State = "Rejected"
	// Blocked workloads wait for the first in a strict queue.
	Blocked State = "Blocked"
	// Sleeping workloads do not fit, and wait for an event that may help.
	Sleeping State = "Sleeping"
	// Reserving workloads sleep too, and keep nodes as they drain.
	Reserving State = "Reserving"
	// Holding workloads have room held for them, and wait for its last pods to exit.
	Holding State = "Holding"
	// Woken workloads may fit now, and become ready together.
	Woken State = "Woken"
	// Done workloads have no waiting member, and have left the queue.
	Done State = "Done"
)

// transitions has the states that may follow each. Any state but Done may also be followed by Inadmissible or Done.
var transitions = map[State][]State{
	Inadmissible: {Ready, BackingOff, Rejected, Binding, Woken},
	Ready:        {Planning},
	Planning:     {Binding, Blocked, Sleeping, Reserving, Holding, BackingOff, Ready, Woken},
	Blocked:      {Ready, BackingOff, Rejected, Binding, Woken},
	Sleeping:     {Woken},
	Reserving:    {Woken},
	Holding:      {Woken},
	Woken:        {Ready, BackingOff, Rejected, Binding},
}

func (s State) leadsTo(next State) bool {
	return s != Done && (next == Inadmissible || next == Done || slices.Contains(transitions[s], next))
}

// inLine states have a place in the line, ready or not.
func (s State) inLine() bool { return s != Inadmissible && s != Done }

// asleep states end when the workload is woken.
func (s State) asleep() bool { return s == Sleeping || s == Reserving || s == Holding || s == Blocked }

// contends states lead to a turn with no further event, or with a victim's exit.
func (s State) contends() bool { return s == Ready || s == Woken || s == Holding }
