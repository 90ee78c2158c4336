package adapter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/resourceslice/tracker"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/util/assumecache"

	"muster.dev/muster/pkg/hooks"
)

// Subscribe adds a handler to a source of events.
type Subscribe func(cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error)

// DeviceSources returns the claims and slices as Kubernetes' plugin sees them: claims from
// the moment that it has written them, and slices with the taints of DeviceTaintRules.
func DeviceSources(manager fwk.SharedDRAManager) (claims, resourceSlices Subscribe, err error) {
	assumed, claimsErr := privateField[*assumecache.AssumeCache](manager, "resourceClaimTracker", "cache")
	patched, slicesErr := privateField[*tracker.Tracker](manager, "resourceSliceLister", "tracker")
	if err := errors.Join(claimsErr, slicesErr); err != nil {
		return nil, nil, err
	}
	return func(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
		return (*assumed).AddEventHandler(handler), nil
	}, (*patched).AddEventHandler, nil
}

// AllocatorFeatures are those that this process's feature gates turn on.
func AllocatorFeatures() structured.Features {
	return dynamicresources.AllocatorFeatures(feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate))
}

// devicePlugin stands in for DynamicResources. That plugin's cost grows with the whole cluster for every pod,
// and it takes the first device that fits. So it has no say in plans, and then sees only the planned devices.
type devicePlugin struct {
	*dynamicresources.DynamicResources
	manager fwk.SharedDRAManager
	client  kubernetes.Interface
}

// StandInForDevices must be called on a profile before its first plan. It reports whether muster plans the profile's devices.
func StandInForDevices(profile framework.Framework) (plans bool, err error) {
	enabled := profile.ListPlugins()
	if profile.SharedDRAManager() == nil || slices.ContainsFunc([][]string{pluginNames(enabled.PreFilter), pluginNames(enabled.Filter),
		pluginNames(enabled.Reserve), pluginNames(enabled.PreBind)}, func(at []string) bool { return !slices.Contains(at, names.DynamicResources) }) {
		return false, nil
	}
	standIn := &devicePlugin{manager: profile.SharedDRAManager(), client: profile.ClientSet()}
	err = errors.Join(replace[fwk.PreFilterPlugin](profile, "preFilterPlugins", standIn),
		replace[fwk.ReservePlugin](profile, "reservePlugins", standIn), replace[fwk.PreBindPlugin](profile, "preBindPlugins", standIn))
	if err == nil {
		_, err = standIn.through(nil)
	}
	// With that gate, a device may also take its node's CPU or memory, which only Kubernetes' plugin counts.
	return !utilfeature.DefaultFeatureGate.Enabled(features.DRANodeAllocatableResources), err
}

func replace[Point fwk.Plugin](profile framework.Framework, field string, standIn *devicePlugin) error {
	plugins, err := privateField[[]Point](profile, field)
	if err != nil {
		return err
	}
	for i := range *plugins {
		slot := &(*plugins)[i]
		// The framework wraps each PreFilter plugin, to count its calls.
		if wrapped, err := privateField[Point](*slot, "PreFilterPlugin"); err == nil {
			slot = wrapped
		}
		if original, found := fwk.Plugin(*slot).(*dynamicresources.DynamicResources); found {
			standIn.DynamicResources, *slot = original, fwk.Plugin(standIn).(Point)
			return nil
		}
	}
	return fmt.Errorf("%s lacks Kubernetes' own %s", field, names.DynamicResources)
}

// through returns a copy of the plugin that reads another manager. What it learns stays in the cycle's state.
func (d *devicePlugin) through(manager fwk.SharedDRAManager) (*dynamicresources.DynamicResources, error) {
	plugin := *d.DynamicResources
	field, err := privateField[fwk.SharedDRAManager](&plugin, "draManager")
	if err == nil {
		*field = manager
	}
	return &plugin, err
}

// withoutClaims makes the plugin skip all its other extension points.
var withoutClaims = &v1.Pod{}

func (d *devicePlugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if hooks.DevicesOf(state) != nil {
		return d.DynamicResources.PreFilter(ctx, state, withoutClaims, nodes)
	}
	p := passageOf(state)
	if p.devices == nil {
		return d.DynamicResources.PreFilter(ctx, state, pod, nodes)
	}
	plugin, err := d.through(plannedManager{SharedDRAManager: d.manager, plan: p.devices, node: p.node})
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	return plugin.PreFilter(ctx, state, pod, nodes)
}

func (d *devicePlugin) Reserve(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	if hooks.IsTrial(state) || state.GetSkipFilterPlugins().Has(names.DynamicResources) {
		return d.DynamicResources.Reserve(ctx, state, pod, node)
	}
	plugin, err := d.through(reportingManager{SharedDRAManager: d.manager, passage: passageOf(state)})
	if err != nil {
		return fwk.AsStatus(err)
	}
	return plugin.Reserve(ctx, state, pod, node)
}

// PreBind takes turns with the other pods that share a claim. Written at once, all but a few would run out of retries.
func (d *devicePlugin) PreBind(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	p := passageOf(state)
	defer p.endClaimWrites()
	for _, earlier := range p.writesAfter {
		select {
		case <-earlier:
		case <-ctx.Done():
			return fwk.AsStatus(ctx.Err())
		}
	}
	if p.devices != nil {
		for _, name := range p.devices.Awaited {
			if claim, err := d.manager.ResourceClaims().Get(pod.Namespace, name); err != nil || claim.Status.Allocation == nil {
				p.blameless.Store(true)
				return fwk.NewStatus(fwk.Unschedulable, fmt.Sprintf("another pod has failed to allocate resourceclaim %q", name))
			}
		}
	}
	p.wroteClaims.Store(true)
	status := d.DynamicResources.PreBind(ctx, state, pod, node)
	if !status.IsSuccess() {
		d.learnOutcome(ctx, p.allocating)
	}
	return status
}

// Unreserve takes the pod off its claims. Kubernetes' plugin leaves it to the watch to say so, and
// a retry that came first would find the claims reserved already, and bind the pod without them.
func (d *devicePlugin) Unreserve(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) {
	d.DynamicResources.Unreserve(ctx, state, pod, node)
	if p := passageOf(state); p.wroteClaims.Load() && p.devices != nil {
		d.learnOutcome(ctx, slices.Collect(maps.Values(p.devices.Claims)))
	}
}

// learnOutcome reads claims without waiting for the watch. A write that timed out may have worked,
// and its devices would be given out twice if the watch were slow to say so.
func (d *devicePlugin) learnOutcome(ctx context.Context, claims []*resourceapi.ResourceClaim) {
	const interval, patience = time.Second, 30 * time.Second
	for _, claim := range claims {
		var options metav1.ListOptions
		// The name of a claim that stands for extended resources is known only to the API server.
		if claim.ResourceVersion != "" {
			options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, claim.Name).String()
		}
		_ = wait.PollUntilContextTimeout(context.WithoutCancel(ctx), interval, patience, true, func(ctx context.Context) (bool, error) { // after that, the watch must do
			stored, err := d.client.ResourceV1().ResourceClaims(claim.Namespace).List(ctx, options)
			if err != nil {
				return false, nil //nolint:nilerr // it is tried again
			}
			for i := range stored.Items {
				if found := &stored.Items[i]; found.UID == claim.UID || claim.ResourceVersion == "" && found.GenerateName == claim.GenerateName {
					_ = d.manager.ResourceClaims().AssumeClaimAfterAPICall(found) // it fails if the watch is ahead
				}
			}
			return true, nil
		})
	}
}
