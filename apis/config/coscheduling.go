package config

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// CoschedulingArgs configures gangs.
type CoschedulingArgs struct {
	metav1.TypeMeta `json:",inline"`

	// PermitWaitingTimeSeconds bounds how long a planned member waits for its
	// siblings to be reserved. The default is 60.
	PermitWaitingTimeSeconds *int64 `json:"permitWaitingTimeSeconds,omitempty"`
	// ReserveAfter is how long a gang, or a pod that needs most of a node, waits before
	// it keeps nodes as they drain. The default is 10m, and 0 turns reservations off.
	ReserveAfter *metav1.Duration `json:"reserveAfter,omitempty"`
	// MaxReservedPercent is how much of the cluster's GPUs the reservations after the first
	// may take together, unless they take no more than eight nodes. The default is 10.
	MaxReservedPercent *int32 `json:"maxReservedPercent,omitempty"`
	// PartialGangTimeout is how long a start that was cut short may last before
	// it is undone. The default is 10m, and 0 never undoes one.
	PartialGangTimeout *metav1.Duration `json:"partialGangTimeout,omitempty"`
	// BrokenGangTimeout is how long a started gang may stay below its minimum, with
	// a member that waits for room, before the rest is evicted. The default, 0, is for ever.
	BrokenGangTimeout *metav1.Duration `json:"brokenGangTimeout,omitempty"`
	// GroupPriorityClasses are the PriorityClasses that count when a group object names them.
	GroupPriorityClasses *Names `json:"groupPriorityClasses,omitempty"`
}

// Names lists objects. CoschedulingArgs has it behind a pointer, so that programs can go on comparing that struct.
type Names []string

// Default implements Args.
func (a *CoschedulingArgs) Default() {
	if a.PermitWaitingTimeSeconds == nil {
		a.PermitWaitingTimeSeconds = new(int64(60))
	}
	if a.ReserveAfter == nil {
		a.ReserveAfter = &metav1.Duration{Duration: 10 * time.Minute}
	}
	if a.MaxReservedPercent == nil {
		a.MaxReservedPercent = new(int32(10))
	}
	if a.PartialGangTimeout == nil {
		a.PartialGangTimeout = &metav1.Duration{Duration: 10 * time.Minute}
	}
	if a.BrokenGangTimeout == nil {
		a.BrokenGangTimeout = &metav1.Duration{}
	}
	if a.GroupPriorityClasses == nil {
		a.GroupPriorityClasses = &Names{}
	}
}

// Validate implements Args.
func (a *CoschedulingArgs) Validate(path *field.Path) field.ErrorList {
	errs := append(notNegative(a.ReserveAfter, path.Child("reserveAfter")),
		notNegative(a.PartialGangTimeout, path.Child("partialGangTimeout"))...)
	errs = append(errs, notNegative(a.BrokenGangTimeout, path.Child("brokenGangTimeout"))...)
	for i, name := range *a.GroupPriorityClasses {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			errs = append(errs, field.Invalid(path.Child("groupPriorityClasses").Index(i), name, "must be the name of one PriorityClass"))
		}
	}
	if percent := *a.MaxReservedPercent; percent < 0 || percent > 100 {
		errs = append(errs, field.Invalid(path.Child("maxReservedPercent"), percent, "must be from 0 to 100"))
	}
	if seconds := *a.PermitWaitingTimeSeconds; seconds < 1 {
		errs = append(errs, field.Invalid(path.Child("permitWaitingTimeSeconds"), seconds, "must be 1 or more"))
	}
	return errs
}
