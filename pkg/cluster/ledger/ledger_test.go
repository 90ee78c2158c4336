package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/sandbox/with"
)

func newPod(name string, options ...with.PodOption) *v1.Pod {
	pod := with.NewPod(name, options...)
	pod.UID = types.UID(name)
	return pod
}

func newLedger(queues ...*v1alpha1.Queue) *Ledger {
	l := New()
	_ = l.Devices.ChargeClassAs("gpu", with.GPU) // the first name of a class cannot fail
	l.SetNamespace(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}})
	for _, queue := range queues {
		l.Quotas.Set(quota.FromQueue(queue))
	}
	l.Settle()
	return l
}

func used(l *Ledger, queue string) int64 {
	l.Settle()
	return l.Quotas.Queue(queue).Total.Used[with.GPU] / amount.Whole
}

func TestChargeCannotBeDodgedOrForged(t *testing.T) {
	private := with.NewQueue("private", func(spec *v1alpha1.QueueSpec) {
		spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "vision"}}
	})
	l := newLedger(with.NewQueue("a"), with.NewQueue("b"), private)
	bound := func(name string, gpus int, options ...with.PodOption) {
		l.SetPod(newPod(name, append(options, with.GPUs(gpus), with.OnNode("n0"))...))
		l.Settle()
	}
	bound("relabelled", 1, with.Queue("a"))
	bound("relabelled", 1, with.Queue("b"))
	bound("recorded", 2, with.Queue("b"), with.Annotation(v1alpha1.ChargedQueueAnnotation, ChargeRecord(newPod("recorded"), "a")))
	bound("copied", 4, with.Queue("a"), with.Annotation(v1alpha1.ChargedQueueAnnotation, ChargeRecord(newPod("another"), "b")))
	bound("uninvited", 8, with.Queue("private"))
	assert.Equal(t, []int64{7, 0, 0}, []int64{used(l, "a"), used(l, "b"), used(l, "private")})
}

func TestAGangIsInOneQueue(t *testing.T) {
	l := newLedger(with.NewQueue("a"), with.NewQueue("b"))
	workload := l.SetPod(newPod("first", with.Gang("g"), with.Queue("a"))).Workload
	l.SetPod(newPod("second", with.Gang("g")))
	assert.Equal(t, Admission{Queue: "a"}, l.Admit(workload))
	l.SetPod(newPod("third", with.Gang("g"), with.Queue("b")))
	assert.Contains(t, l.Admit(workload).Refusal, `both queue "a" and queue "b"`)
	assert.True(t, l.Admit(l.SetPod(newPod("early", with.Namespace("unseen"))).Workload).Unknown)
}

func TestAClaimIsChargedOnceWhileAnyPodUsesIt(t *testing.T) {
	l := newLedger(with.NewQueue("a"))
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "shared"}}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{
		{Name: "work", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: "gpu", Count: 2}},
		{Name: "watch", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: "gpu", Count: 8, AdminAccess: new(true)}},
		{Name: "network", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: "nic", Count: 4}},
	}
	l.Devices.SetClaim(claim)
	var pods []*Pod
	counted := sets.New[string]()
	for i, ask := range []int64{2000, 0} {
		pods = append(pods, l.SetPod(newPod(fmt.Sprint("user", i), with.PodFunc(func(pod *v1.Pod) {
			pod.Spec.ResourceClaims = []v1.PodResourceClaim{{ResourceClaimName: &claim.Name}}
		}))))
		require.Equal(t, ask, l.Devices.Ask(pods[i], counted)[with.GPU])
	}
	l.Assume(pods[0], "n0", Admission{Queue: "a"}, time.Time{})
	l.Assume(pods[1], "n0", Admission{Queue: "a"}, time.Time{})
	assert.EqualValues(t, 2, used(l, "a"))
	assert.EqualValues(t, 1000, pods[0].Footprint()[with.GPU], "each of two users costs half")
	l.DeletePod("user0")
	assert.EqualValues(t, 2, used(l, "a"))
	assert.EqualValues(t, 2000, pods[1].Footprint()[with.GPU])
	l.Unassume(pods[1])
	assert.Zero(t, used(l, "a"))
}

func TestReservedDevicesOutlastADeletedPod(t *testing.T) {
	l := newLedger()
	l.Devices.SetClass(with.NewDeviceClass(with.GPUDriver))
	l.Devices.SetSlice(with.NewSlice(with.GPUDriver, "n0", 1))
	claim := with.NewDeviceClaim("claim", with.Devices(with.GPUDriver, 1))
	l.Devices.SetClaim(claim)
	pod := l.SetPod(newPod("pod", with.DeviceClaim("claim")))
	l.Settle()
	l.Assume(pod, "n0", Admission{Queue: ""}, time.Time{})
	allocated := claim.DeepCopy()
	allocated.Status.Allocation = &resourceapi.AllocationResult{}
	allocated.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{{Request: "device", Driver: with.GPUDriver, Pool: "n0", Device: "device-0"}}
	l.Devices.Reserve(pod, allocated)
	l.DeletePod("pod")
	assert.Zero(t, l.Devices.SupplyOf("n0", with.GPUDriver).Free, "the write may be under way")
	l.Devices.Unreserve("pod")
	assert.EqualValues(t, amount.Whole, l.Devices.SupplyOf("n0", with.GPUDriver).Free)
}
