package quota

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/sandbox/with"
)

// "mine" lacks CPU, on nodes with 2 cores for each GPU. The victim is the first pod of "theirs".
func TestGPUWorkIsJudgedByItsGPUs(t *testing.T) {
	type pod struct{ gpus, cores int64 }
	node := Node{Capacity: amount.Amounts{with.GPU: 8000, v1.ResourceCPU: 16000}}
	both := []with.QueueOption{with.Guaranteed(8), with.GuaranteedCPU(2)}
	for name, test := range map[string]struct {
		theirs, org []with.QueueOption
		pods        []pod
		reclaimable bool
	}{
		"within its GPUs' share":           {theirs: both, pods: []pod{{8, 16}}},
		"with no guarantee of CPU":         {theirs: both[:1], pods: []pod{{8, 16}}},
		"the rest within the guarantee":    {theirs: both, pods: []pod{{4, 10}}},
		"the rest beyond it":               {theirs: both, pods: []pod{{4, 11}}, reclaimable: true},
		"another pod's rest beyond it":     {theirs: both, pods: []pod{{4, 8}, {0, 8}}},
		"a launcher within it":             {theirs: both, pods: []pod{{0, 2}, {8, 16}}},
		"a pod without GPUs beyond it":     {theirs: both, pods: []pod{{0, 3}, {8, 16}}, reclaimable: true},
		"GPUs that are borrowed":           {theirs: both, pods: []pod{{8, 16}, {1, 1}}, reclaimable: true},
		"GPUs that are not guaranteed":     {theirs: both[1:], pods: []pod{{8, 16}}, reclaimable: true},
		"GPUs guaranteed to its org alone": {org: both, pods: []pod{{8, 16}}},
	} {
		specs := queues{"mine": {with.GuaranteedCPU(16)}, "theirs": test.theirs}
		if test.org != nil {
			specs["org"], specs["theirs"] = test.org, []with.QueueOption{with.Parent("org")}
		}
		tree := treeOf(specs, nil)
		var charges []*Charge
		for i, p := range test.pods {
			charges = append(charges, tree.Queue("theirs").Charge(node, amount.Amounts{with.GPU: p.gpus * amount.Whole, v1.ResourceCPU: p.cores * amount.Whole}))
			tree.Add(charges[i])
		}
		tracker := tree.NewReclaimTracker("mine")
		victim := tracker.VictimQuota(charges[0], []v1.ResourceName{v1.ResourceCPU})
		assert.Equal(t, test.reclaimable, tracker.Reclaimable(&victim), name)
	}
}

func TestDegreesOfReclaim(t *testing.T) {
	assert.Empty(t, Levels(0).Degrees())
	assert.Equal(t, []Levels{1 << 31}, Levels(1<<31).Degrees())
	assert.Equal(t, []Levels{0b0001, 0b0010, 0b0011, 0b1000, 0b1010, 0b1011}, Levels(0b1011).Degrees())
}

func TestKeysOfAResourceQuota(t *testing.T) {
	limit := v1.ResourceList{}
	for key, value := range map[v1.ResourceName]string{"cpu": "1", "requests.cpu": "2", "requests.memory": "3", "limits.memory": "4", "limits.nvidia.com/gpu": "5"} {
		limit[key] = resource.MustParse(value)
	}
	spec := FromQueue(&v1alpha1.Queue{Spec: v1alpha1.QueueSpec{Quota: v1alpha1.Quota{Limit: limit}}})
	assert.Equal(t, amount.Amounts{v1.ResourceCPU: 1000, v1.ResourceMemory: 3, with.GPU: 5000}, spec.Limit)
	assert.ElementsMatch(t, []v1.ResourceName{"requests.cpu", "limits.memory"}, spec.Shadowed)
}

func TestAUserHasOneLimitAcrossChildren(t *testing.T) {
	tree := treeOf(queues{"org": {with.PerUser("user", with.Limit(4))}, "a": {with.Parent("org")}, "b": {with.Parent("org"), with.PerUser("", with.Limit(3))}}, nil)
	as := func(queue, namespace, name string) *Queue {
		return tree.Queue(queue).For(tree.Queue(queue).UserOf(namespace, map[string]string{"user": name}, User{}))
	}
	tree.Add(as("a", "lab", "ann").Charge(Node{}, gpus(3)))
	assert.Equal(t, `user "ann" of queue "org"`, as("b", "other", "ann").Short(gpus(2)).Account.String())
	assert.Nil(t, as("b", "lab", "bob").Short(gpus(3)))
	assert.Equal(t, `user "lab" of queue "b"`, as("b", "lab", "bob").Short(gpus(4)).Account.String())
	assert.Equal(t, `the unnamed user of queue "org"`, as("a", "lab", "").Short(gpus(5)).Account.String())
	assert.NotNil(t, tree.Fork().Queue("a").For(as("a", "lab", "ann").User).Short(gpus(2)))

	relabelled := tree.Queue("a").UserOf("lab", map[string]string{"user": "bob"}, as("a", "lab", "ann").User)
	assert.Equal(t, "user=ann", relabelled.Labels)
}
