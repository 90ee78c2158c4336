package amount

import (
	"cmp"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/config"
)

// NVIDIA's device plugin offers slices of GPUs as if they were devices. Its names and node labels say how large they are.
const (
	migPrefix    = "nvidia.com/mig-"
	sharedSuffix = ".shared"
	// migSlices is what an A100 and its successors have.
	migSlices = 7
)

// Slicing is how one unit of a GPU resource comes from a physical GPU.
type Slicing struct {
	// Instance is the part of a GPU that a MIG instance has, or 1.
	Instance float64
	// Replicas is how many units share the GPU or the instance.
	Replicas int64
}

// SlicingOf goes by the resource's name, and the labels of its node, which may be nil.
func SlicingOf(name v1.ResourceName, nodeLabels map[string]string) Slicing {
	s := Slicing{Instance: 1, Replicas: 1}
	if !strings.HasPrefix(string(name), "nvidia.com/") {
		return s
	}
	base, renamed := strings.CutSuffix(string(name), sharedSuffix)
	instance := nodeLabels[base+".slices.gi"]
	if profile, isMIG := strings.CutPrefix(base, migPrefix); isMIG {
		instance, _, _ = strings.Cut(profile, "g.")
	}
	if count := positive(instance); count > 0 {
		s.Instance = float64(min(count, migSlices)) / migSlices
	}
	s.Replicas = max(1, positive(nodeLabels[base+".replicas"]))
	if renamed {
		s.Replicas = max(2, s.Replicas)
	}
	return s
}

func positive(text string) int64 {
	number, _ := strconv.ParseInt(cmp.Or(text, "0"), 10, 16) // anything else is 0
	return max(0, number)
}

// Worth is the GPUs that one unit stands for.
func (s Slicing) Worth() float64 { return s.Instance / float64(s.Replicas) }

// NamesSlices reports whether the name alone says that a unit is less than a GPU.
func NamesSlices(name v1.ResourceName) bool { return SlicingOf(name, nil).Worth() < 1 }

// GPUs adds up, in thousandths, the resources that count as GPUs on a node with these labels. A slice counts as its part of one.
func (a Amounts) GPUs(resources config.GPUResources, nodeLabels map[string]string) (sum int64) {
	for name, value := range a {
		// Matching names is slow.
		if isExtended(name) && resources.Has(name) {
			sum += int64(float64(value) * SlicingOf(name, nodeLabels).Worth())
		}
	}
	return sum
}
