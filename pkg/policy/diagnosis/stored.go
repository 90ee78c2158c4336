package diagnosis

import (
	"encoding/json"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
)

const (
	// version rises only when a field changes its meaning. New fields and causes keep it.
	version = 1
	// Plugins and extenders may give a long reason, or another for each node.
	longestMessage, longestText, mostEntries = 4096, 512, 16
)

// stored is the value of the annotation.
type stored struct {
	Version int `json:"version"`
	// MessageSum ties it to the condition that was written with it. Another scheduler rewrites only the condition.
	MessageSum uint32 `json:"messageSum"`
	Diagnosis
}

// Status is a diagnosis in the forms that a pod carries.
type Status struct {
	Reason, Message string
	Annotation      string
}

// Status renders the diagnosis, and cuts it down to a size that every member of a gang can carry.
func (d *Diagnosis) Status() Status {
	message := Truncate(d.Message(), longestMessage)
	return Status{Reason: d.Reason(), Message: message, Annotation: encode(stored{version, sum(message), d.bounded()})}
}

// Identity is the same while the cause stays, however the numbers move as other pods and nodes come and go.
func (d *Diagnosis) Identity() string {
	steady := d.bounded()
	steady.Estimate = Estimate{}
	if gang := steady.Gang; gang != nil {
		gang.Fit, gang.Need = 0, min(1, gang.Need)
		if gang.ResourceQuota != "" {
			gang.ResourceQuota = "some"
		}
	}
	if nodes := steady.Nodes; nodes != nil {
		nodes.Total, nodes.Hopeless = min(1, nodes.Total), 0
		if misfit := nodes.Misfit; misfit != nil {
			nodes.Misfit = &Misfit{IsSegment: misfit.IsSegment, Unknown: misfit.Unknown, Warning: misfit.Warning}
		}
		for reason := range nodes.Reasons {
			nodes.Reasons[reason] = 0
		}
	}
	for i := range steady.Shortfalls {
		short := &steady.Shortfalls[i]
		short.Asked, short.Used, short.Held, short.Earmarked = 0, 0, 0, 0
	}
	return encode(stored{Diagnosis: steady})
}

// bounded returns a deep copy of limited size.
func (d *Diagnosis) bounded() Diagnosis {
	short := *d
	short.Detail = Truncate(d.Detail, longestText)
	short.Shortfalls = slices.Clone(d.Shortfalls[:min(len(d.Shortfalls), mostEntries)])
	if d.Gang != nil {
		short.Gang = new(*d.Gang)
	}
	if d.Nodes != nil {
		short.Nodes = new(*d.Nodes)
		short.Nodes.Refusal, short.Nodes.Reasons = Truncate(d.Nodes.Refusal, longestText), map[string]int{}
		reasons := slices.Sorted(maps.Keys(d.Nodes.Reasons))
		for _, reason := range reasons[:min(len(reasons), mostEntries)] {
			short.Nodes.Reasons[Truncate(reason, longestText)] += d.Nodes.Reasons[reason]
		}
	}
	return short
}

// Stored returns the diagnosis that was written with the pod's present PodScheduled condition, or nil.
func Stored(pod *v1.Pod) *Diagnosis {
	var found stored
	if json.Unmarshal([]byte(pod.Annotations[v1alpha1.DiagnosisAnnotation]), &found) != nil || found.Version != version {
		return nil
	}
	condition := unscheduled(pod)
	if condition == nil || condition.Reason != found.Reason() || sum(condition.Message) != found.MessageSum {
		return nil
	}
	return &found.Diagnosis
}

// Of returns what any scheduler last said of a waiting pod. Its Cause is empty if none has said anything.
func Of(pod *v1.Pod) *Diagnosis {
	if found := Stored(pod); found != nil {
		return found
	}
	if condition := unscheduled(pod); condition != nil {
		return fromMessage(condition.Reason, condition.Message)
	}
	return &Diagnosis{}
}

func unscheduled(pod *v1.Pod) *v1.PodCondition {
	for i, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled && condition.Status == v1.ConditionFalse {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

func sum(message string) uint32 { return crc32.ChecksumIEEE([]byte(message)) }

func encode(value stored) string {
	encoded, _ := json.Marshal(value) // it has only strings, numbers, booleans and a time within the years that JSON allows
	return string(encoded)
}

// Truncate makes a text valid UTF-8, as the API server would, and cuts it to at most limit bytes.
func Truncate(text string, limit int) string {
	const ellipsis = " ..."
	text = strings.ToValidUTF8(text, "?")
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

// MarshalJSON writes CPU in millicores and all else in units, so a part of a GPU is a fraction.
func (s Shortfall) MarshalJSON() ([]byte, error) {
	return json.Marshal(converted(shortfallIn[int64](s), func(value int64) float64 { return float64(value) / storedUnit(s.Resource) }))
}

// UnmarshalJSON reverses MarshalJSON.
func (s *Shortfall) UnmarshalJSON(data []byte) error {
	var stored shortfallIn[float64]
	err := json.Unmarshal(data, &stored)
	*s = Shortfall(converted(stored, func(value float64) int64 {
		return int64(math.Round(max(0, min(amount.Ceiling, value*storedUnit(stored.Resource)))))
	}))
	return err
}

func storedUnit(name v1.ResourceName) float64 {
	if name == v1.ResourceCPU {
		return 1
	}
	return float64(amount.Unit(name))
}

func converted[From, To int64 | float64](s shortfallIn[From], convert func(From) To) shortfallIn[To] {
	return shortfallIn[To]{Queue: s.Queue, Flavor: s.Flavor, User: s.User, Resource: s.Resource,
		Asked: convert(s.Asked), Used: convert(s.Used), Held: convert(s.Held), Earmarked: convert(s.Earmarked), Limit: convert(s.Limit)}
}
