package ledger

import (
	"iter"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cluster/dra"
)

// Devices follows DRA claims, the pods that use them, and the devices that they have.
type Devices struct {
	*dra.Inventory
	Pricing

	ledger *Ledger
	claims map[claimKey]*Claim
	// unused has the claims with devices and no user, and when a plan first counted on their release.
	unused map[*Claim]time.Time
	// reserved has the claims that each pod in the cycle allocates.
	reserved map[types.UID][]*Claim
}

// DeviceChanges is what happened to devices and claims between two calls of Settle.
type DeviceChanges struct {
	dra.Changes
	// Freed means that a claim gave up devices or pods, or that one which pods may share was allocated.
	Freed bool
	// CameOrWent means that some claim did.
	CameOrWent bool
}

func newDevices(l *Ledger) *Devices {
	inventory := dra.NewInventory()
	return &Devices{Inventory: inventory, Pricing: Pricing{inventory: inventory, limited: sets.New[string]()}, ledger: l,
		claims: map[claimKey]*Claim{}, unused: map[*Claim]time.Time{}, reserved: map[types.UID][]*Claim{}}
}

// SetClaim adds or updates a claim. It ignores a version older than the one that it has.
func (d *Devices) SetClaim(object *resourceapi.ResourceClaim) {
	claim, changes := d.claim(keyOf(object)), &d.ledger.changes.Devices
	old := claim.Object
	if old == nil || old.UID != object.UID {
		claim.Spec, claim.released, changes.CameOrWent = dra.NewSpec(object.Spec.Devices), false, true
	} else if order, err := resourceversion.CompareResourceVersion(object.ResourceVersion, old.ResourceVersion); err == nil && order < 0 {
		return
	}
	changes.Freed = changes.Freed || len(object.Status.ReservedFor) < len(claim.reservations())
	claim.Object = object
	var stored *dra.Allocation
	if object.Status.Allocation != nil {
		stored = dra.Read(claim.Spec, object.Status.Allocation)
	}
	d.store(claim, stored)
	if owner := d.ledger.pods[claim.key.extendedFor]; owner != nil {
		d.link(owner)
	}
}

// DeleteClaim forgets a claim.
func (d *Devices) DeleteClaim(object *resourceapi.ResourceClaim) {
	if claim := d.claims[keyOf(object)]; claim != nil && claim.Object != nil && claim.Object.UID == object.UID {
		claim.Object, claim.released, d.ledger.changes.Devices.CameOrWent = nil, false, true
		d.store(claim, nil)
	}
}

// store replaces the allocation that the API server has, either of which may be nil.
func (d *Devices) store(claim *Claim, stored *dra.Allocation) {
	old, changes := claim.stored, &d.ledger.changes.Devices
	if old != nil && stored != nil && dra.SameDevices(old, stored) {
		old.Result = stored.Result
	} else {
		// A pod that found no devices for a claim may now join the one that has.
		changes.Freed = changes.Freed || old != nil || stored != nil && metav1.GetControllerOfNoCopy(claim.Object) == nil
		d.Remove(old)
		d.Add(stored)
		claim.stored = stored
		delete(d.unused, claim)
	}
	if claim.planned != nil && stored != nil && dra.SameDevices(claim.planned, stored) {
		d.unplan(claim)
	}
	d.update(claim)
}

// Reserve counts an allocation that the cycle is about to store for a pod with a node. It counts until
// it is seen stored or Unreserve is called, also if the pod is deleted, since the write may be under way.
func (d *Devices) Reserve(pod *Pod, allocated *resourceapi.ResourceClaim) {
	claim, uid := d.claim(keyOf(allocated)), pod.Object.UID
	d.unplan(claim)
	claim.planned, claim.plannedFor = dra.Read(dra.NewSpec(allocated.Spec.Devices), allocated.Status.Allocation), uid
	d.reserved[uid] = append(d.reserved[uid], claim)
	d.Add(claim.planned)
	d.link(pod)
}

// Unreserve says that a pod's cycle will store nothing more.
func (d *Devices) Unreserve(uid types.UID) {
	for _, claim := range d.reserved[uid] {
		if claim.plannedFor == uid {
			d.unplan(claim)
			d.update(claim)
			d.ledger.changes.Devices.Freed = true
		}
	}
	delete(d.reserved, uid)
}

func (d *Devices) unplan(claim *Claim) {
	d.Remove(claim.planned)
	claim.planned, claim.plannedFor = nil, ""
}

func (d *Devices) claim(key claimKey) *Claim {
	if d.claims[key] == nil {
		d.claims[key] = &Claim{key: key}
	}
	return d.claims[key]
}

// Claim returns the claim, or nil if it has not been seen.
func (d *Devices) Claim(namespace, name string) *Claim {
	if claim := d.claims[claimKey{namespace: namespace, name: name}]; claim != nil && claim.Object != nil {
		return claim
	}
	return nil
}

// ExtendedClaim returns the claim that Kubernetes made of a pod's extended resources, or nil.
func (d *Devices) ExtendedClaim(pod *Pod) *Claim {
	return d.claims[claimKey{namespace: pod.Object.Namespace, extendedFor: pod.Object.UID}]
}

// link makes the pod a user of its claims while it has a node.
func (d *Devices) link(pod *Pod) {
	before := pod.claims
	pod.claims = nil
	if pod.Node != "" {
		for _, name := range ClaimNames(pod.Object) {
			pod.claims = append(pod.claims, d.claim(claimKey{namespace: pod.Object.Namespace, name: name}))
		}
		if extended := d.ExtendedClaim(pod); extended != nil {
			pod.claims = append(pod.claims, extended)
		}
	}
	for _, claim := range pod.claims {
		if !slices.Contains(claim.users, pod) {
			claim.users = append(claim.users, pod)
		}
		d.update(claim)
	}
	for _, claim := range before {
		if slices.Contains(pod.claims, claim) {
			continue
		}
		claim.users = slices.DeleteFunc(claim.users, func(user *Pod) bool { return user == pod })
		d.update(claim)
		d.ledger.followClaims(pod)
	}
}

// update brings a claim's charge up to date, and forgets a claim of which nothing is left.
func (d *Devices) update(claim *Claim) {
	hadPrice := len(claim.amounts) > 0
	claim.amounts = d.amountsOf(claim)
	if hadPrice || len(claim.amounts) > 0 {
		for _, user := range claim.users {
			d.ledger.followClaims(user)
		}
	}
	claim.charge = d.ledger.changes.replace(d.ledger.Quotas, claim.charge, chargeOf(claim))
	if claim.stored == nil || len(claim.users) > 0 {
		delete(d.unused, claim)
	} else if _, known := d.unused[claim]; !known {
		d.unused[claim] = time.Time{}
	}
	if claim.Object == nil && claim.planned == nil && len(claim.users) == 0 {
		delete(d.claims, claim.key)
	}
}

// Releasing yields the claims whose pods have gone and whose devices the claim controller has yet to free.
// Each comes with the time at which it was first yielded.
func (d *Devices) Releasing(now time.Time) iter.Seq2[*Claim, time.Time] {
	stillWaits := func(user resourceapi.ResourceClaimConsumerReference) bool {
		pod := d.ledger.pods[user.UID]
		return pod != nil && !pod.finished
	}
	return func(yield func(*Claim, time.Time) bool) {
		for claim, since := range d.unused {
			ends := (len(claim.reservations()) > 0 || claim.Object.DeletionTimestamp != nil) && claim.EndsWithItsPods() && !slices.ContainsFunc(claim.reservations(), stillWaits)
			if !ends && !claim.released {
				continue
			}
			if since.IsZero() {
				since, d.unused[claim] = now, now
			}
			if !yield(claim, since) {
				return
			}
		}
	}
}

// Abandoned lists the claims that a failed bind has left with devices for these waiting pods, and that nothing else will free.
func (d *Devices) Abandoned(pods []*Pod) (abandoned []*resourceapi.ResourceClaim) {
	if len(d.claims) == 0 {
		return nil
	}
	foreign := func(user resourceapi.ResourceClaimConsumerReference) bool {
		return !slices.Contains(pods, d.ledger.pods[user.UID])
	}
	for _, pod := range pods {
		if extended := d.ExtendedClaim(pod); extended != nil && extended.Object != nil {
			abandoned = append(abandoned, extended.Object)
		}
		for _, name := range ClaimNames(pod.Object) {
			claim := d.Claim(pod.Object.Namespace, name)
			if _, unused := d.unused[claim]; unused && slices.Contains(claim.Object.Finalizers, resourceapi.Finalizer) &&
				!slices.ContainsFunc(claim.reservations(), foreign) && !slices.Contains(abandoned, claim.Object) {
				abandoned = append(abandoned, claim.Object)
			}
		}
	}
	return abandoned
}

// Orphans lists the claims that a scheduler allocated and that nothing has reserved since the last call.
// A pod that is deleted after a failed bind leaves one, and the claim controller frees only what it unreserves itself.
func (d *Devices) Orphans() (orphans []*resourceapi.ResourceClaim) {
	for claim := range d.unused {
		if object := claim.Object; len(claim.reservations()) == 0 && slices.Contains(object.Finalizers, resourceapi.Finalizer) {
			if claim.orphaned == object.ResourceVersion {
				orphans = append(orphans, object)
			}
			claim.orphaned = object.ResourceVersion
		}
	}
	return orphans
}

// BeginRelease keeps pods from using an abandoned claim until done is called with what has become of it: nil if it is gone or going.
// It returns nil if the claim's release is under way already.
func (d *Devices) BeginRelease(object *resourceapi.ResourceClaim) (done func(freed *resourceapi.ResourceClaim, err error)) {
	claim := d.claims[keyOf(object)]
	if claim.released {
		return nil
	}
	claim.released = true
	return func(freed *resourceapi.ResourceClaim, err error) {
		// One that is going stays released, or it would be released again and again until the watch says so.
		if claim.Object == nil || claim.Object.UID != object.UID || freed == nil && err == nil {
			return
		}
		claim.released = false
		// The watch may be behind, and a pod must not be placed with the old allocation.
		if freed != nil {
			d.SetClaim(freed)
			d.ledger.changes.Devices.Freed = true
		}
	}
}

// settle applies changes of devices and classes to what pods and claims are charged.
func (d *Devices) settle() {
	l := d.ledger
	changes := d.Settle()
	l.changes.Devices.Changes = changes
	repriced := l.changes.Rules && d.followQueues(l.Quotas) || changes.Reclassed
	if repriced {
		l.changes.Rules = true
		for _, pod := range l.pods {
			if pod.Node != "" {
				l.unsettled.Insert(pod)
			}
		}
	}
	if !changes.Published && !repriced {
		return
	}
	for _, claim := range d.claims {
		// The size of a part is known only once its device is.
		if repriced || claim.Allocation() != nil && claim.Allocation().InParts() {
			d.update(claim)
		}
	}
	for node := range changes.Nodes {
		if entry := l.nodes[node]; entry != nil && entry.exists {
			l.countCapacity(entry, d.CapacityOf(node))
		}
	}
}
