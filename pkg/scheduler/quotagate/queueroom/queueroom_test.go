package queueroom

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/sandbox/with"
)

func TestWhoseQueueIsFull(t *testing.T) {
	state := ledger.New()
	state.SetNamespace(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}})
	for _, queue := range []*v1alpha1.Queue{
		with.NewQueue("full", with.Limit(4)), with.NewQueue("open", with.Limit(4)), with.NewQueue("spared", with.Limit(4)),
		with.NewQueue("lab", with.Limit(4), with.Guaranteed(4)), with.NewQueue("owner", with.Parent("lab"), with.Guaranteed(4)),
		with.NewQueue("borrower", with.Parent("lab")), with.NewQueue("guest", with.Parent("lab")),
	} {
		state.Quotas.Set(quota.FromQueue(queue))
	}
	state.PriorityClasses.Allow("high", "polite")
	state.PriorityClasses.Set(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 10})
	state.PriorityClasses.Set(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "polite"}, Value: 10, PreemptionPolicy: new(v1.PreemptNever)})
	for queue, preemptable := range map[string]string{"full": "true", "borrower": "true", "spared": "false"} {
		pod := with.NewPod(queue, with.GPUs(4), with.Queue(queue), with.OnNode("n"), with.Annotation("volcano.sh/preemptable", preemptable),
			with.Annotation("scheduling.k8s.io/group-name", queue))
		pod.UID = types.UID(queue)
		state.SetPod(pod)
	}
	for name, test := range map[string]struct {
		queue, class string
		gpus         int64
		source       gang.Source
		// why is empty if the queue may start the group.
		why    string
		unsure bool
	}{
		"room":                            {queue: "open", gpus: 4},
		"no queue":                        {gpus: 4},
		"no room":                         {queue: "full", gpus: 1, why: `queue "full" has no room`},
		"none of what is short":           {queue: "full"},
		"it could preempt":                {queue: "full", gpus: 4, class: "high"},
		"above the limit":                 {queue: "full", gpus: 5, class: "high", why: "limit of 4"},
		"its class never preempts":        {queue: "full", gpus: 4, class: "polite", why: "full"},
		"the victims are protected":       {queue: "spared", gpus: 4, class: "high", why: "spared"},
		"its pods may have the class":     {queue: "full", gpus: 4, class: "unlisted", why: "full", unsure: true},
		"its kind has no class":           {queue: "full", gpus: 4, source: gang.ByPodGroup, why: "full", unsure: true},
		"it could reclaim under a parent": {queue: "owner", gpus: 4},
		"the parent is full":              {queue: "guest", gpus: 4, why: "lab"},
		"the queue is missing":            {queue: "absent", gpus: 4, why: "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			group := &gang.Group{Key: gang.Key{Source: gang.ByVolcano, Namespace: metav1.NamespaceDefault, Name: name}, UID: types.UID(name),
				Minimum: 2, MinResources: amount.Amounts{with.GPU: test.gpus * amount.Whole}, Queue: test.queue, PriorityClass: test.class}
			if test.source != gang.Lone {
				group.Key.Source = test.source
			}
			state.SetGroup(group, false)
			state.Settle()
			full := judge{state, map[rank]amount.Amounts{}}.full(group)
			if test.why == "" {
				assert.Nil(t, full)
				return
			}
			require.NotNil(t, full)
			assert.Contains(t, full.Why, test.why)
			assert.Equal(t, test.unsure, full.Unsure)
		})
	}
}
