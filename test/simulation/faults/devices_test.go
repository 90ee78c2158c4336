package faults

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"

	"muster.dev/muster/pkg/sandbox/with"
)

func (w *world) claims() resourceclient.ResourceClaimInterface {
	return w.cluster.Client.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
}

// installDriver makes the classes, and more fabric devices than the gangs can use up.
func (w *world) installDriver() {
	api := w.cluster.Client.ResourceV1()
	for _, driver := range []string{with.GPUDriver, with.FabricDriver} {
		_, err := api.DeviceClasses().Create(w.t.Context(), with.NewDeviceClass(driver), metav1.CreateOptions{})
		w.must(err)
	}
	fabric := with.NewSlice(with.FabricDriver, "fabric", steps)
	fabric.Spec.NodeName, fabric.Spec.AllNodes = nil, new(true)
	_, err := api.ResourceSlices().Create(w.t.Context(), fabric, metav1.CreateOptions{})
	w.must(err)
	w.cluster.Claims.OnWrite = func(claim *resourceapi.ResourceClaim) {
		judge{w}.judgeAllocation(claim)
		w.syncClaimsSoon()
	}
}

// publish gives a node the devices of its state.
func (w *world) publish(n *node) {
	if !w.dra {
		return
	}
	client, slice := w.cluster.Client.ResourceV1().ResourceSlices(), with.NewSlice(with.GPUDriver, n.name, n.state.latest().gpus)
	_, err := client.Update(w.t.Context(), slice, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = client.Create(w.t.Context(), slice, metav1.CreateOptions{})
	}
	w.must(err)
}

// gpusOf returns the options with which a pod asks for its devices, and makes the claims.
func (w *world) gpusOf(p *pod) (options []with.PodOption) {
	j := p.job
	if j.sharesClaim {
		if _, err := w.claims().Create(w.t.Context(), with.NewDeviceClaim(j.name, with.Devices(with.FabricDriver, 1)), metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			w.must(err)
		}
		options = append(options, with.DeviceClaim(j.name))
	}
	if !j.claimsGPUs || j.gpus == 0 {
		return append(options, with.GPUs(j.gpus))
	}
	_, err := w.claims().Create(w.t.Context(), with.NewDeviceClaim(p.name, with.Devices(with.GPUDriver, j.gpus)), metav1.CreateOptions{})
	w.must(err)
	return append(options, with.DeviceClaim(p.name))
}

// syncClaimsSoon does as the claim controller does, a little later.
func (w *world) syncClaimsSoon() {
	if !w.dra || w.claimSyncDue {
		return
	}
	w.claimSyncDue = true
	w.later(pick(w.luck, time.Millisecond, 50*time.Millisecond, time.Second), func() {
		w.claimSyncDue = false
		for _, claim := range w.cluster.Claims.All() {
			w.syncClaim(&claim)
		}
	})
}

func (w *world) syncClaim(claim *resourceapi.ResourceClaim) {
	gone := func(name string) bool { return w.pod(name).ended != never }
	users := slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), func(user resourceapi.ResourceClaimConsumerReference) bool { return gone(user.Name) })
	owner := metav1.GetControllerOf(claim)
	ends := claim.DeletionTimestamp != nil || owner != nil && gone(owner.Name)
	if len(users) == len(claim.Status.ReservedFor) && (!ends || len(users) > 0) {
		return
	}
	if claim.Status.ReservedFor = users; len(users) == 0 {
		w.logf("  the devices of %s are freed", claim.Name)
		claim.Status.Allocation = nil
	}
	claim, err := w.claims().UpdateStatus(w.t.Context(), claim, metav1.UpdateOptions{})
	if err == nil && len(users) == 0 {
		claim.Finalizers = nil
		_, err = w.claims().Update(w.t.Context(), claim, metav1.UpdateOptions{})
	}
	if err == nil && ends && claim.DeletionTimestamp == nil {
		err = w.claims().Delete(w.t.Context(), claim.Name, metav1.DeleteOptions{})
	}
	w.must(err)
}

func devicesOf(claim *resourceapi.ResourceClaim) (devices []string) {
	if allocation := claim.Status.Allocation; allocation != nil {
		for _, result := range allocation.Devices.Results {
			devices = append(devices, result.Pool+"/"+result.Device)
		}
	}
	return devices
}

// judgeAllocation checks, at each write, that no device is given out twice.
func (w judge) judgeAllocation(written *resourceapi.ResourceClaim) {
	own := devicesOf(written)
	if len(own) > 0 {
		w.logf("  claim %s has %v for %d pods", written.Name, own, len(written.Status.ReservedFor))
	}
	for _, other := range w.cluster.Claims.All() {
		for _, device := range devicesOf(&other) {
			if other.UID != written.UID && slices.Contains(own, device) {
				w.t.Errorf("%s is given to %s at %s, and %s has it", device, written.Name, w.now(), other.Name)
			}
		}
	}
}

// judgeDevicesOf checks that a pod on a node has its GPUs there, and its gang's shared device.
func (w judge) judgeDevicesOf(p *pod) {
	var gpus, shared int
	for _, claim := range w.cluster.Claims.All() {
		if claim.Status.Allocation == nil || !slices.ContainsFunc(claim.Status.ReservedFor, func(user resourceapi.ResourceClaimConsumerReference) bool { return user.Name == p.name }) {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.Driver == with.FabricDriver {
				shared++
			} else if result.Pool == p.node.name {
				gpus++
			}
		}
	}
	assert.Equal(w.t, p.job.gpus, gpus, "the GPUs of %s at %s", p.name, w.now())
	assert.Equal(w.t, p.job.sharesClaim, shared == 1, "whether %s has its gang's device at %s", p.name, w.now())
}

// judgeIdleDevices checks that a cluster at rest has no device allocated to a pod that waits.
func (w judge) judgeIdleDevices() {
	for _, claim := range w.cluster.Claims.All() {
		used := slices.ContainsFunc(w.pods, func(p *pod) bool {
			object := w.cluster.Pods.Get(p.name)
			// A reservation may lapse just now, and the bind that follows writes its claims first.
			binding := p.prepared <= w.now() && w.now() <= p.prepared+slowestWrite
			return (p.takesRoom() || binding && object != nil) && (metav1.IsControlledBy(&claim, object) ||
				slices.ContainsFunc(object.Spec.ResourceClaims, func(named v1.PodResourceClaim) bool { return named.Name == claim.Name }))
		})
		assert.True(w.t, used || claim.Status.Allocation == nil, "%s keeps %v for no pod that runs", claim.Name, devicesOf(&claim))
	}
}

// notePreparation takes a nomination with no diagnosis as the start of a bind, since the pod's claims are written next.
func (w *world) notePreparation(p *pod, patch []byte) {
	var written v1.Pod
	w.must(json.Unmarshal(patch, &written))
	for _, n := range filter(w.nodes, func(n *node) bool { return w.dra && n.name == written.Status.NominatedNodeName }) {
		if p.prepared = min(p.prepared, w.now()); len(written.Status.Conditions) == 0 {
			p.binds = append(p.binds, &bind{span: span{w.now(), w.now() + w.bindDelay()}, node: n})
		}
	}
}

// preparing counts the members that were placed and may have sent no bind, because writing their claims took long or failed.
func (w judge) preparing(j *job, view span, matches func(*pod) bool) int {
	return count(j.pods, func(p *pod) bool { return matches(p) && p.prepared <= view.to && p.mayWait(view) && !p.mayRun(view) })
}
