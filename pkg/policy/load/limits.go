package load

import (
	"fmt"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
)

// Limit is a threshold or a minimum that is kept free. The zero value is no limit.
type Limit struct {
	Resource Resource
	// Reason is what a refused pod is told. It has no reading in it, so that
	// alike nodes add up and the pod's message stays the same.
	Reason string

	percent, free float64
}

// Ceiling returns the most that may be used of a capacity.
func (l Limit) Ceiling(capacity float64) float64 {
	return capacity*l.percent/100 - l.free
}

func threshold(r Resource, percent *float64) Limit {
	if percent == nil {
		return Limit{}
	}
	return Limit{Resource: r, percent: *percent, Reason: fmt.Sprintf("node(s) had %s load above %g%%", r.Name(), *percent)}
}

func minFree(r Resource, amount *resource.Quantity) Limit {
	if amount == nil || amount.IsZero() {
		return Limit{}
	}
	return Limit{Resource: r, percent: 100, free: r.Amount(*amount), Reason: fmt.Sprintf("node(s) had %s load that leaves less than %s free", r.Name(), amount)}
}

func parseThreshold(r Resource, value string) (Limit, error) {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(value, "%"), 64)
	if err == nil && percent >= 1 && percent <= 100 {
		return threshold(r, &percent), nil
	}
	return Limit{}, fmt.Errorf("%.40q is neither a percentage from 1 to 100 nor %q", value, v1alpha1.LimitOff)
}

func parseMinFree(r Resource, value string) (Limit, error) {
	// ParseQuantity takes very long over a huge exponent, and no real amount needs one.
	if len(value) <= 32 && !strings.ContainsAny(value, "eE") {
		if amount, err := resource.ParseQuantity(value); err == nil && amount.Sign() >= 0 {
			return minFree(r, &amount), nil
		}
	}
	return Limit{}, fmt.Errorf("%.40q is neither a quantity such as 500m or 2Gi nor %q", value, v1alpha1.LimitOff)
}

// overrides is in the order of Limits.
var overrides = [...]struct {
	annotation string
	resource   Resource
	parse      func(Resource, string) (Limit, error)
}{
	{v1alpha1.CPUThresholdAnnotation, CPU, parseThreshold},
	{v1alpha1.CPUMinFreeAnnotation, CPU, parseMinFree},
	{v1alpha1.MemoryThresholdAnnotation, Memory, parseThreshold},
	{v1alpha1.MemoryMinFreeAnnotation, Memory, parseMinFree},
}

// Limits holds a threshold and a minimum for each Resource.
type Limits [len(overrides)]Limit

// NewLimits returns the limits of a profile.
func NewLimits(args *config.LoadAwareArgs) Limits {
	return Limits{
		threshold(CPU, args.Thresholds.CPU), minFree(CPU, args.MinFree.CPU),
		threshold(Memory, args.Thresholds.Memory), minFree(Memory, args.MinFree.Memory),
	}
}

// On returns the limits with the node's annotations applied. An annotation that
// is invalid changes nothing, and is among the errors.
func (l Limits) On(node *v1.Node) (Limits, []error) {
	var errs []error
	for i, override := range overrides {
		value, ok := node.Annotations[override.annotation]
		if !ok {
			continue
		}
		if value == v1alpha1.LimitOff {
			l[i] = Limit{}
		} else if limit, err := override.parse(override.resource, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", override.annotation, err))
		} else {
			l[i] = limit
		}
	}
	return l, errs
}

// Exceeded returns the first limit on the node that usage is above. A resource
// with no reading exceeds nothing.
func (l Limits) Exceeded(node *v1.Node, readings NodeReadings, usage Usage) (Limit, bool) {
	limits, _ := l.On(node) // The poller reports bad annotations.
	for _, limit := range limits {
		if limit.Reason == "" || !readings[limit.Resource].Known() {
			continue
		}
		if capacity := limit.Resource.Capacity(node); capacity > 0 && usage[limit.Resource] > limit.Ceiling(capacity) {
			return limit, true
		}
	}
	return Limit{}, false
}
