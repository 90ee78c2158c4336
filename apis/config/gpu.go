package config

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// GPUResources names the resources that count as GPUs. A name that ends in "*"
// stands for every name with that prefix.
type GPUResources []string

// DefaultGPUResources returns the names that the vendors' device plugins use.
func DefaultGPUResources() GPUResources {
	return GPUResources{
		"nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-*", "amd.com/gpu",
		"gpu.intel.com/i915", "gpu.intel.com/xe", "habana.ai/gaudi", "google.com/tpu",
		"aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "aws.amazon.com/neurondevice", "huawei.com/Ascend*",
	}
}

// Has reports whether the resource counts as a GPU.
func (g GPUResources) Has(resource v1.ResourceName) bool {
	return slices.ContainsFunc(g, func(name string) bool {
		prefix, open := strings.CutSuffix(name, "*")
		return name == string(resource) || open && strings.HasPrefix(string(resource), prefix)
	})
}

func (g GPUResources) validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i, name := range g {
		example := name
		if prefix, open := strings.CutSuffix(name, "*"); open {
			example = prefix + "x"
		}
		if !isExtendedResource(example) {
			errs = append(errs, field.Invalid(path.Index(i), name, `must be an extended resource such as "example.com/gpu", or a prefix such as "example.com/gpu-*"`))
		}
	}
	return errs
}

func isExtendedResource(name string) bool {
	return strings.Contains(name, "/") && len(validation.IsQualifiedName(name)) == 0
}

// GPUPreemptionArgs configures evictions.
type GPUPreemptionArgs struct {
	metav1.TypeMeta `json:",inline"`

	// GPUResources are the resources that a plan's cost counts as GPUs.
	GPUResources GPUResources `json:"gpuResources,omitempty"`
	// MinRuntime spares younger pods, unless the preemptor is system-critical.
	MinRuntime metav1.Duration `json:"minRuntime"`
	// VictimExitTimeout is how long after its grace period a terminating pod is
	// still expected to go. The default is 2m.
	VictimExitTimeout *metav1.Duration `json:"victimExitTimeout,omitempty"`
	// RequeueJobs keeps an eviction from the count of a Job that is in a gang or
	// a queue. The default is true.
	RequeueJobs *bool `json:"requeueJobs,omitempty"`
	// DryRun evicts nothing for any cause. Events name who would have gone.
	DryRun bool `json:"dryRun"`
}

// Default implements Args.
func (a *GPUPreemptionArgs) Default() {
	if len(a.GPUResources) == 0 {
		a.GPUResources = DefaultGPUResources()
	}
	if a.VictimExitTimeout == nil {
		a.VictimExitTimeout = &metav1.Duration{Duration: 2 * time.Minute}
	}
	if a.RequeueJobs == nil {
		a.RequeueJobs = new(true)
	}
}

// Validate implements Args.
func (a *GPUPreemptionArgs) Validate(path *field.Path) field.ErrorList {
	return slices.Concat(
		a.GPUResources.validate(path.Child("gpuResources")),
		notNegative(&a.MinRuntime, path.Child("minRuntime")),
		notNegative(a.VictimExitTimeout, path.Child("victimExitTimeout")))
}

// GPUPackingArgs configures the packing score.
type GPUPackingArgs struct {
	metav1.TypeMeta `json:",inline"`

	// GPUResources are the resources that are packed.
	GPUResources GPUResources `json:"gpuResources,omitempty"`
}

// Default implements Args.
func (a *GPUPackingArgs) Default() {
	if len(a.GPUResources) == 0 {
		a.GPUResources = DefaultGPUResources()
	}
}

// Validate implements Args.
func (a *GPUPackingArgs) Validate(path *field.Path) field.ErrorList {
	return a.GPUResources.validate(path.Child("gpuResources"))
}
