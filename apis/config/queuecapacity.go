package config

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// DefaultUsageHalfLife is the default of UsageHalfLife.
const DefaultUsageHalfLife = 24 * time.Hour

// QueueCapacityArgs configures how queues are charged.
type QueueCapacityArgs struct {
	metav1.TypeMeta `json:",inline"`

	// DeviceClasses gives the resource that devices of a DRA DeviceClass are
	// charged under, for classes that have no extendedResourceName.
	DeviceClasses map[string]v1.ResourceName `json:"deviceClasses,omitempty"`
	// UsageHalfLife is the time in which past use of GPUs comes to count half. 0 counts the present alone.
	UsageHalfLife *metav1.Duration `json:"usageHalfLife,omitempty"`
}

// Default implements Args.
func (a *QueueCapacityArgs) Default() {
	if a.UsageHalfLife == nil {
		a.UsageHalfLife = &metav1.Duration{Duration: DefaultUsageHalfLife}
	}
}

// Validate implements Args.
func (a *QueueCapacityArgs) Validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if a.UsageHalfLife != nil {
		errs = notNegative(a.UsageHalfLife, path.Child("usageHalfLife"))
	}
	for _, class := range slices.Sorted(maps.Keys(a.DeviceClasses)) {
		if name := string(a.DeviceClasses[class]); !isExtendedResource(name) {
			errs = append(errs, field.Invalid(path.Child("deviceClasses").Key(class), name, `must be an extended resource such as "nvidia.com/gpu"`))
		}
	}
	return errs
}
