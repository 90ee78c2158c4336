package placement

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
)

// claims is what a member needs of DRA.
type claims struct {
	// own are the claims that it alone would allocate. They are part of its shape, and key stands for them.
	own []*dra.Spec
	key string
	// shared have devices already, or are named by its siblings too.
	shared []*ledger.Claim
	// extended are its requests that devices serve, on a node that has none of the resource.
	extended []extendedResource
	// remote means that devices which belong to no one node may serve.
	remote bool
	// refusal, if not nil, holds for every node.
	refusal *fwk.Status
}

type extendedResource struct {
	name v1.ResourceName
	spec *dra.Spec
	key  string
}

// ReadClaims prepares a request's members for the state that their claims are in now.
func (c *Cluster) ReadClaims(request *Request) {
	namedBy, counted := map[string]int{}, sets.New[string]()
	for _, member := range request.Members {
		for _, name := range ledger.ClaimNames(member.Pod()) {
			namedBy[name]++
		}
	}
	for _, member := range request.Members {
		if !member.Profile.PlansDevices || len(member.Pod().Spec.ResourceClaims) == 0 && !c.servesAny(member.Requests) {
			continue
		}
		pod := c.ledger.Pod(member.Pod().UID)
		member.claims = c.claimsOf(pod, namedBy, len(request.Members)-request.Need)
		member.Charge, member.Takes = c.devices.Ask(pod, counted), maps.Clone(member.Requests)
		for _, spec := range member.claims.own {
			member.Takes.Add(c.devices.RoomOf(spec), 1)
		}
		for _, resource := range member.claims.extended {
			if _, implicit := dra.ClassOfImplicit(resource.name); !implicit {
				member.Takes.Add(c.devices.RoomOf(resource.spec), 1)
			}
		}
		member.Shape = sha256.Sum256(fmt.Append(member.Shape[:], member.claims.key, member.claims.refusal.Message()))
	}
}

func (c *Cluster) servesAny(requests amount.Amounts) bool {
	for name := range requests {
		if c.devices.ClassServing(name) != "" {
			return true
		}
	}
	return false
}

// claimsOf needs to know how many members name each claim, and how many members the request can do without.
func (c *Cluster) claimsOf(pod *ledger.Pod, namedBy map[string]int, spare int) *claims {
	found := &claims{}
	refuse := func(why string) {
		if found.refusal == nil {
			found.refusal = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why).WithPlugin(names.DynamicResources)
		}
	}
	note := func(spec *dra.Spec) {
		found.remote = found.remote || slices.ContainsFunc(slices.Concat(c.devices.Demands(spec)...), func(demand dra.Demand) bool { return demand.Remote })
	}
	for _, name := range ledger.ClaimNames(pod.Object) {
		claim := c.devices.Claim(pod.Object.Namespace, name)
		if problem := c.problemWith(claim, namedBy[name]-spare); problem != "" {
			refuse(fmt.Sprintf("resourceclaim %q %s", name, problem))
			continue
		}
		note(claim.Spec)
		if claim.Allocation() != nil || namedBy[name] > 1 {
			found.shared = append(found.shared, claim)
		} else {
			found.own = append(found.own, claim.Spec)
		}
	}
	found.key = dra.KeyOf(found.own)
	for _, name := range pod.Requests.Names() {
		if class := c.devices.ClassServing(name); class != "" {
			spec := dra.SpecFor(class, pod.Requests[name]/amount.Whole)
			note(spec)
			found.extended = append(found.extended, extendedResource{name, spec, dra.KeyOf([]*dra.Spec{spec})})
		}
	}
	if left := c.devices.ExtendedClaim(pod); left != nil && left.Object != nil {
		refuse(fmt.Sprintf("resourceclaim %q %s", left.Object.Name, beingReleased))
	}
	return found
}

const beingReleased = "is left from a start that failed, and is being released"

// problemWith says why some pods cannot use a claim together on any node, or returns "".
func (c *Cluster) problemWith(claim *ledger.Claim, pods int) string {
	switch {
	case claim == nil:
		return "does not exist"
	case claim.Object.DeletionTimestamp != nil:
		return "is being deleted"
	case !claim.Usable():
		return beingReleased
	case pods > resourceapi.ResourceClaimReservedForMaxSize && claim.RoomFor(&v1.Pod{}) < pods:
		return fmt.Sprintf("is shared by %d members that must start together, and a claim can have at most %d pods", pods, resourceapi.ResourceClaimReservedForMaxSize)
	case claim.Allocation() != nil:
		return ""
	}
	if problem := c.devices.Problem(claim.Spec); problem != "" {
		return "cannot be met: " + problem
	}
	return ""
}

// on returns what the member alone would allocate on a node, and its key. c may be nil.
func (c *claims) on(node *Node) (specs []*dra.Spec, key string) {
	if c == nil {
		return nil, ""
	}
	specs, key = slices.Clip(c.own), c.key
	for _, resource := range c.extended {
		if node.Info.Allocatable.ScalarResources[resource.name] == 0 {
			specs, key = append(specs, resource.spec), key+resource.key
		}
	}
	return specs, key
}

// UsesDevices reports whether the member may need DRA devices.
func (m *Member) UsesDevices() bool { return m.claims != nil }

// sharedClaims is empty for most members.
func (m *Member) sharedClaims() []*ledger.Claim {
	if m.claims == nil {
		return nil
	}
	return m.claims.shared
}

// hasUnplannedClaims reports whether the member has claims that are left to Kubernetes' plugin.
func (m *Member) hasUnplannedClaims() bool {
	return !m.Profile.PlansDevices && len(m.Pod().Spec.ResourceClaims) > 0
}
