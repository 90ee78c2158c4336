package diagnosis

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func carrying(status Status) *v1.Pod {
	pod := &v1.Pod{}
	pod.Annotations = map[string]string{v1alpha1.DiagnosisAnnotation: status.Annotation}
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: status.Reason, Message: status.Message}}
	return pod
}

func noRoom(nodes, fit int, used int64) *Diagnosis {
	return &Diagnosis{Cause: NoRoom, Gang: &Gang{Name: "ns/g", Need: 4, Fit: fit},
		Nodes:      &Nodes{Total: nodes, Full: true, Reasons: map[string]int{"Insufficient cpu": nodes}},
		Shortfalls: []Shortfall{{Queue: "q", Flavor: "h100", Resource: v1.ResourceCPU, Asked: 1500, Used: used, Held: 1000, Limit: 4000}}}
}

func TestADiagnosisIsRenderedAndReadBack(t *testing.T) {
	for want, d := range map[string]*Diagnosis{
		`WaitingForGang: gang ns/g has 2 of the 4 members that it needs, and its role "ps" lacks 1, and 1 more that are gated`: {
			Cause: MembersMissing, Gang: &Gang{Name: "ns/g", Minimum: 4, Present: 2, Gated: 1, ShortRole: "ps", RoleLacks: 1}},
		`WaitingForGang: gang ns/g has 3 members, but its segment "hosts/a" lacks 1`: {
			Cause: MembersMissing, Gang: &Gang{Name: "ns/g", Minimum: 2, Present: 3, ShortRole: "hosts/a", ShortIsSegment: true, RoleLacks: 1}},
		`WaitingForGang: gang ns/g: a bad label`:    {Cause: InvalidGang, Gang: &Gang{Name: "ns/g"}, Detail: "a bad label"},
		`WaitingForQueue: queue "q" does not exist`: {Cause: QueueRefuses, Queue: "q", Detail: `queue "q" does not exist`},
		`WaitingForQueue: queue "q" is short of memory: asked 1Gi, used 512Mi, limit 1Gi`: {
			Cause: QueueLimit, Shortfalls: []Shortfall{{Queue: "q", Resource: v1.ResourceMemory, Asked: 1 << 30, Used: 512 << 20, Limit: 1 << 30}}},
		`WaitingForQueue: queue "q" is short of nvidia.com/gpu: asked 250m, used 1001m, limit 1`: {
			Cause: QueueLimit, Shortfalls: []Shortfall{{Queue: "q", Resource: "nvidia.com/gpu", Asked: 250, Used: 1001, Limit: 1000}}},
		`WaitingForQueue: queue "q" is StrictFIFO, and work ahead in its line is still waiting`: {Cause: StrictOrder, Queue: "q"},
		`Unschedulable: gang ns/g: 1 of the 4 members that must start together fit. For the next, 0/3 nodes are available: 3 Insufficient cpu. ` +
			`On those that are closed, flavor "h100" of queue "q" is short of cpu: asked 1500m, used 3 (1 of it held for waiting work), limit 4.`: noRoom(3, 1, 3000),
		`Unschedulable: no nodes available to schedule pods. Preemption would make room, but dryRun is on.`: {Cause: NoRoom, Nodes: &Nodes{}, Preemption: DryRun},
		`Unschedulable: room is held for the pod while the pods that it preempts exit`:                      {Cause: Preempting},
		`SchedulerError: binding refused`: {Cause: SchedulerError, Detail: "binding refused"},
	} {
		status := d.Status()
		assert.Equal(t, want, status.Reason+": "+status.Message)
		assert.Equal(t, d, Stored(carrying(status)))
	}
}

// Later releases must read this text.
func TestTheStoredFormat(t *testing.T) {
	d := &Diagnosis{Cause: QueueLimit, Queue: "q", Shortfalls: []Shortfall{{Queue: "q", Resource: "nvidia.com/gpu", Asked: 16_000, Used: 24_000, Limit: 32_000}}}
	assert.Equal(t, `{"version":1,"messageSum":1463827243,"cause":"QueueLimit","queue":"q","shortfalls":[{"queue":"q","resource":"nvidia.com/gpu","asked":16,"used":24,"limit":32}]}`, d.Status().Annotation)
}

func TestIdentityIgnoresOnlyMovingNumbers(t *testing.T) {
	d := noRoom(3, 1, 3000)
	assert.Equal(t, d.Identity(), noRoom(5, 2, 3500).Identity())
	assert.Equal(t, noRoom(3, 1, 3000), d, "Identity changes nothing")
	for name, change := range map[string]func(*Diagnosis){
		"a reason":    func(d *Diagnosis) { d.Nodes.Reasons["Insufficient memory"] = 1 },
		"a limit":     func(d *Diagnosis) { d.Shortfalls[0].Limit++ },
		"held room":   func(d *Diagnosis) { d.Nodes.Held = true },
		"its minimum": func(d *Diagnosis) { d.Gang.Need = 0 },
	} {
		other := noRoom(3, 1, 3000)
		change(other)
		assert.NotEqual(t, d.Identity(), other.Identity(), name)
	}
}

func TestAHugeDiagnosisIsCutDown(t *testing.T) {
	d := &Diagnosis{Cause: NoRoom, Nodes: &Nodes{Total: 5000, Reasons: map[string]int{}}}
	for i := range 5000 {
		d.Nodes.Reasons[fmt.Sprint(i, "\xff", strings.Repeat("é", 1000))] = 1
	}
	status := d.Status()
	assert.Less(t, len(status.Annotation)+len(status.Message), 16<<10)
	stored := Stored(carrying(status))
	require.NotNil(t, stored)
	assert.Equal(t, d.Identity(), stored.Identity())
}

func TestAnAnnotationThatDoesNotFitItsConditionIsIgnored(t *testing.T) {
	for name, change := range map[string]func(*Status){
		"another scheduler's message": func(s *Status) { s.Message = "0/3 nodes are available" },
		"another reason":              func(s *Status) { s.Reason = v1.PodReasonSchedulerError },
		"a later version":             func(s *Status) { s.Annotation = strings.Replace(s.Annotation, `"version":1`, `"version":2`, 1) },
		"no JSON":                     func(s *Status) { s.Annotation = "{" },
		"emptied":                     func(s *Status) { s.Annotation = "" },
	} {
		status := noRoom(3, 1, 3000).Status()
		change(&status)
		assert.Nil(t, Stored(carrying(status)), name)
	}
	assert.Equal(t, &Diagnosis{}, Of(&v1.Pod{}))
}

// These are messages of muster 0.1.0, word for word.
func TestMessagesWithNoDiagnosis(t *testing.T) {
	for text, want := range map[string]Diagnosis{
		`WaitingForGang|gang ns/g has 2 of the 4 members that it needs`:                        {Cause: MembersMissing},
		`WaitingForQueue|queue "q" does not exist`:                                             {Cause: QueueRefuses},
		`WaitingForQueue|queue "q" is StrictFIFO, and work ahead in its line is still waiting`: {Cause: StrictOrder},
		`WaitingForQueue|flavor "a" of queue "q" is short of cpu: asked 1500m, used 3 (1 of it held for waiting work), limit 4; ` +
			`queue "q" is short of memory: asked 1Gi, used 512Mi, limit 1Gi`: {Cause: QueueLimit, Shortfalls: []Shortfall{
			{Queue: "q", Flavor: "a", Resource: v1.ResourceCPU, Asked: 1500, Used: 3000, Limit: 4000},
			{Queue: "q", Resource: v1.ResourceMemory, Asked: 1 << 30, Used: 512 << 20, Limit: 1 << 30}}},
		`Unschedulable|0/2 nodes are available: 2 Insufficient nvidia.com/gpu. Room is held for other waiting work, which autoscalers cannot see. ` +
			`Preemption would make room, but dryRun is on.`: {Cause: NoRoom, Nodes: &Nodes{Full: true, Held: true}, Preemption: DryRun},
		`Unschedulable|0/1 nodes are available: 1 node(s) had CPU load above 80%.`: {Cause: NoRoom, Nodes: &Nodes{Hot: true}},
		`SchedulerError|binding refused`:                                           {Cause: SchedulerError},
	} {
		reason, message, _ := strings.Cut(text, "|")
		want.Detail = message
		assert.Equal(t, &want, Of(carrying(Status{Reason: reason, Message: message})))
	}
}

func TestReservedNodesStayWithinAnAnnotation(t *testing.T) {
	gpus := map[string]float64{}
	for i := range 5000 {
		gpus[fmt.Sprintf("%0250d", i)] = 0.125
	}
	estimate := Estimate{}.Reserving(gpus)
	assert.Greater(t, len(estimate.ReservedNodes), 200)
	assert.Less(t, len((&Diagnosis{Cause: Preempting}).Status().With(estimate).Annotation), 2*longestNodeList)
	assert.False(t, estimate.Near(Estimate{}.Reserving(map[string]float64{"other": 1}), time.Time{}))
}
