package hooks

import (
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/packing"
)

// The keys of what the scheduler tells plugins through a cycle's state.
const (
	BarrierKey      fwk.StateKey = "muster.dev/barrier"
	VictimSearchKey fwk.StateKey = "muster.dev/victim-search"
	DevicesKey      fwk.StateKey = "muster.dev/devices"
	TrialKey        fwk.StateKey = "muster.dev/trial"
)

// Barrier is in the state of a member that must wait in Permit until the rest of its gang's minimum is reserved.
type Barrier struct {
	// Group may be nil.
	Group *gang.Group
}

// Clone implements fwk.StateData.
func (b Barrier) Clone() fwk.StateData { return b }

// BarrierOf returns the barrier of the pod in the cycle, if it has one.
func BarrierOf(state fwk.CycleState) (Barrier, bool) {
	data, _ := state.Read(BarrierKey) // the error means that there is none
	barrier, ok := data.(Barrier)
	return barrier, ok
}

// VictimSearch is in the state during PostFilter. It reports whether it found a plan, which the scheduler then carries out.
type VictimSearch func() bool

// Clone implements fwk.StateData.
func (s VictimSearch) Clone() fwk.StateData { return s }

// SearchVictims runs the search for the workload that PostFilter was called for, and reports whether there is a plan.
func SearchVictims(state fwk.CycleState) bool {
	data, _ := state.Read(VictimSearchKey) // the error means that there is none
	search, ok := data.(VictimSearch)
	return ok && search()
}

// Trial is in the state of a Reserve that is part of planning, and will be undone.
type Trial struct{}

// Clone implements fwk.StateData.
func (t Trial) Clone() fwk.StateData { return t }

// IsTrial reports whether the state has a Trial.
func IsTrial(state fwk.CycleState) bool {
	_, err := state.Read(TrialKey)
	return err == nil
}

// Devices is in the state while a pod is planned, if muster plans its DRA devices itself. DynamicResources then has no say.
type Devices struct {
	// On returns the devices of a node that is being scored, with the pod's place on them.
	On func(node string) []packing.Devices
	// Prefers means that a claim lists alternatives, of which the earlier is worth more than a tight fit.
	Prefers bool
}

// Clone implements fwk.StateData.
func (d *Devices) Clone() fwk.StateData { return d }

// DevicesOf returns nil if the state has none.
func DevicesOf(state fwk.CycleState) *Devices {
	data, _ := state.Read(DevicesKey) // the error means that there is none
	devices, _ := data.(*Devices)
	return devices
}
