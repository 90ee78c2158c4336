package dra

import (
	"fmt"
	"slices"
	"strings"
	"unique"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/amount"
)

// Spec is what one claim asks for.
type Spec struct {
	// Key is the same for claims that any node treats alike.
	Key string

	claim resourceapi.DeviceClaim
	// needs has each request's alternatives, the preferred first.
	needs [][]*request
}

// requestKey is the same for requests that accept the same devices, and take as much of each.
type requestKey = unique.Handle[string]

// request is one way to meet a need.
type request struct {
	resourceapi.ExactDeviceRequest
	// name is what an allocation calls it.
	name string
	key  requestKey
}

// NewSpec reads a claim's requests.
func NewSpec(claim resourceapi.DeviceClaim) *Spec {
	s := &Spec{claim: resourceapi.DeviceClaim{Requests: claim.Requests, Constraints: claim.Constraints}}
	encoded, _ := s.claim.Marshal() // it has only fields that the API server could encode
	s.Key = string(encoded)
	for _, asked := range claim.Requests {
		var alternatives []*request
		if asked.Exactly != nil {
			alternatives = append(alternatives, newRequest(asked.Name, *asked.Exactly))
		}
		for _, sub := range asked.FirstAvailable {
			alternatives = append(alternatives, newRequest(asked.Name+"/"+sub.Name, resourceapi.ExactDeviceRequest{DeviceClassName: sub.DeviceClassName,
				Selectors: sub.Selectors, AllocationMode: sub.AllocationMode, Count: sub.Count, Tolerations: sub.Tolerations, Capacity: sub.Capacity}))
		}
		s.needs = append(s.needs, alternatives)
	}
	return s
}

// SpecFor is the claim that Kubernetes makes of an extended resource.
func SpecFor(class string, count int64) *Spec {
	return NewSpec(resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "extended",
		Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: count}}}})
}

func newRequest(name string, exact resourceapi.ExactDeviceRequest) *request {
	ofOne := exact
	ofOne.AllocationMode, ofOne.Count = "", 0
	encoded, _ := ofOne.Marshal()
	return &request{ExactDeviceRequest: exact, name: name, key: unique.Make(string(encoded))}
}

func (r *request) wantsAll() bool { return r.AllocationMode == resourceapi.DeviceAllocationModeAll }

// fewest is how many devices it takes at least.
func (r *request) fewest() int64 { return min(max(1, r.Count), amount.PodCeiling/amount.Whole) }

func (s *Spec) requests() []*request { return slices.Concat(s.needs...) }

func (s *Spec) classOf(name string) string {
	for _, r := range s.requests() {
		if r.name == name {
			return r.DeviceClassName
		}
	}
	return ""
}

// HasAlternatives reports whether some request is a list of which the first available is wanted.
func (s *Spec) HasAlternatives() bool {
	return slices.ContainsFunc(s.needs, func(alternatives []*request) bool { return len(alternatives) > 1 })
}

// Problem says why no node can ever meet a spec as things are, or returns "".
func (i *Inventory) Problem(s *Spec) string {
	var devices int64
	for _, alternatives := range s.needs {
		if len(alternatives) == 0 {
			return "it has a request of an unknown type"
		}
		devices += slices.MinFunc(alternatives, func(a, b *request) int { return int(a.fewest() - b.fewest()) }).fewest()
		for _, r := range alternatives {
			if i.objects[r.DeviceClassName] == nil {
				return fmt.Sprintf("request %s: device class %s does not exist", r.name, r.DeviceClassName)
			}
			if err := i.survey(r).err; err != nil {
				return fmt.Sprintf("request %s: a selector fails: %s", r.name, strings.SplitN(err.Error(), "\n", 2)[0])
			}
		}
	}
	if devices > resourceapi.AllocationResultsMaxSize {
		return fmt.Sprintf("it asks for %d devices, and a claim can have at most %d", devices, resourceapi.AllocationResultsMaxSize)
	}
	return ""
}

// Demand is the least that one alternative of a request takes.
type Demand struct {
	Class string
	// Count devices are taken, and at least Share of each.
	Count, Share int64
	// Remote means that devices which belong to no one node may serve.
	Remote bool
}

// Demands returns the alternatives of each request that takes devices from others.
func (i *Inventory) Demands(s *Spec) (needs [][]Demand) {
	for _, alternatives := range s.needs {
		var demands []Demand
		for _, r := range alternatives {
			if found := i.survey(r); !ptr.Deref(r.AdminAccess, false) {
				demands = append(demands, Demand{Class: r.DeviceClassName, Count: r.fewest(), Share: found.least, Remote: found.remote})
			}
		}
		if demands != nil {
			needs = append(needs, demands)
		}
	}
	return needs
}
