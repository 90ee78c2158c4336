package quotagate

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/informers"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/kubernetes/pkg/quota/v1/evaluator/core"

	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// claims is the API server's own account of what DRA claims cost. A nil one counts nothing.
type claims struct {
	evaluator quotav1.Evaluator
	informer  resourceinformers.ResourceClaimInformer
	classes   cache.SharedIndexInformer
}

// newClaims returns nil without DRA.
func newClaims(factory informers.SharedInformerFactory) (*claims, error) {
	resource := resourceapi.SchemeGroupVersion.WithResource("resourceclaims")
	evaluators, err := core.NewEvaluators(nil, factory, func(other schema.GroupVersionResource) bool { return other == resource })
	for _, evaluator := range evaluators {
		if evaluator.GroupResource() == resource.GroupResource() {
			c := &claims{evaluator: evaluator, informer: factory.Resource().V1().ResourceClaims(), classes: factory.Resource().V1().DeviceClasses().Informer()}
			c.informer.Informer() // the factory starts only those that were asked for
			return c, nil
		}
	}
	return nil, err
}

// watch reports claims that come or go, since their spec cannot change, and every change of a class.
func (c *claims) watch(claimChanged func(namespace string), classChanged func()) ([]cache.DoneChecker, error) {
	if c == nil {
		return nil, nil
	}
	ofClaims, err := c.informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: toNamespace(claimChanged), DeleteFunc: toNamespace(claimChanged)})
	if err != nil {
		return nil, err
	}
	ofClasses, err := c.classes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { classChanged() }, UpdateFunc: func(_, _ any) { classChanged() }, DeleteFunc: func(any) { classChanged() },
	})
	if err != nil {
		return nil, err
	}
	return []cache.DoneChecker{ofClaims.HasSyncedChecker(), ofClasses.HasSyncedChecker()}, nil
}

// matching returns those of a quota's resources that claims count against.
func (c *claims) matching(names []v1.ResourceName) []v1.ResourceName {
	if c == nil {
		return nil
	}
	return c.evaluator.MatchingResources(names)
}

// spellOut adds the other names that a quota may give the devices which a group states by their class.
func (c *claims) spellOut(group *admit.Group) error {
	if c == nil {
		return nil
	}
	var claim resourceapi.ResourceClaim
	for name := range group.Stated {
		class, byClass := strings.CutSuffix(string(name), v1.ResourceClaimsPerClass)
		if count := group.Need[name]; byClass && !strings.HasPrefix(class, v1.DefaultResourceRequestsPrefix) {
			claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, resourceapi.DeviceRequest{Exactly: &resourceapi.ExactDeviceRequest{
				DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: count.Value(),
			}})
		}
	}
	if len(claim.Spec.Devices.Requests) == 0 {
		return nil
	}
	usage, err := c.evaluator.Usage(&claim)
	delete(usage, core.ClaimObjectCountName)
	group.Need, group.Stated = quotav1.Max(group.Need, usage), group.Stated.Union(sets.New(quotav1.ResourceNames(usage)...))
	return err
}

// claimUsage is what a namespace's claims use at one moment.
type claimUsage struct {
	total  v1.ResourceList
	byName map[string]v1.ResourceList
	// ownedBy has the claims that were made for each pod, which its status may not name yet.
	ownedBy map[types.UID][]string
	taken   sets.Set[groupClaim]
}

type groupClaim struct {
	group types.UID
	claim string
}

func (c *claims) usage(namespace string) (*claimUsage, error) {
	if c == nil {
		return &claimUsage{}, nil
	}
	all, err := c.informer.Lister().ResourceClaims(namespace).List(labels.Everything())
	if err != nil {
		return nil, err
	}
	u := &claimUsage{byName: map[string]v1.ResourceList{}, ownedBy: map[types.UID][]string{}, taken: sets.New[groupClaim]()}
	for _, claim := range all {
		usage, err := c.evaluator.Usage(claim)
		if err != nil {
			return nil, fmt.Errorf("counting claim %s: %w", claim.Name, err)
		}
		u.byName[claim.Name], u.total = usage, addTo(u.total, usage)
		if owner := metav1.GetControllerOfNoCopy(claim); owner != nil {
			u.ownedBy[owner.UID] = append(u.ownedBy[owner.UID], claim.Name)
		}
	}
	return u, nil
}

// take returns what a pod's claims add to its group's use, each claim once, and whether all of them exist.
func (u *claimUsage) take(pod *v1.Pod, group types.UID) (usage v1.ResourceList, complete bool) {
	if u.byName == nil {
		return nil, true
	}
	add := func(name string) {
		if key := (groupClaim{group, name}); !u.taken.Has(key) {
			u.taken.Insert(key)
			usage = addTo(usage, u.byName[name])
		}
	}
	for _, name := range u.ownedBy[pod.UID] {
		add(name)
	}
	complete = true
	for i := range pod.Spec.ResourceClaims {
		switch name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); {
		case err != nil, name != nil && u.byName[*name] == nil:
			complete = false
		case name != nil:
			add(*name)
		}
	}
	return usage, complete
}
