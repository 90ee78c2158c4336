package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/sandbox/with"
)

// life is a pod's events as each of the two watches will send them, and what has been sent.
type life struct {
	gpus               int
	queue, group, node string
	live, finished     []func()
	cached, succeeded  bool
}

func newLife(t *rapid.T, l *Ledger, name string) *life {
	p := &life{gpus: rapid.IntRange(0, 8).Draw(t, "gpus"), queue: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "queue"),
		group: rapid.SampledFrom([]string{"", "g", "h"}).Draw(t, "group"), node: rapid.SampledFrom([]string{"n0", "n1"}).Draw(t, "node")}
	options := []with.PodOption{with.GPUs(p.gpus), with.Queue(p.queue), with.Gang(p.group), with.Priority(int32(p.gpus))}
	waiting, bound := newPod(name, options...), newPod(name, append(options, with.OnNode(p.node))...)
	ended := bound.DeepCopy()
	ended.Status.Phase = v1.PodSucceeded
	tryBinding := func() {
		if pod := l.Pod(waiting.UID); pod != nil && pod.Stage == gang.Waiting {
			l.Assume(pod, "n0", Admission{Queue: "a"}, time.Time{})
			l.Unassume(pod)
		}
	}
	bind := func() { l.SetPod(bound); p.cached = true }
	p.live = []func(){func() { l.SetPod(waiting) }, tryBinding, bind, bind, func() { l.DeletePod(waiting.UID); p.cached = false }}
	if rapid.Bool().Draw(t, "succeeds") {
		p.finished = []func(){func() { l.SetFinished(ended); p.succeeded = true }, func() { l.DeleteFinished(waiting.UID) }}
	}
	return p
}

func sendNext(events *[]func()) {
	if len(*events) > 0 {
		(*events)[0]()
		*events = (*events)[1:]
	}
}

func TestLedgerEqualsARecountAndLeaksNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLedger(with.NewQueue("org", with.Flavor("h100", "model")), with.NewQueue("a"), with.NewQueue("b"))
		parents, models := map[string]string{}, map[string]string{}
		var lives []*life
		for i := range 6 {
			lives = append(lives, newLife(t, l, fmt.Sprint("pod", i)))
		}
		anyLife := func(t *rapid.T) *life { return lives[rapid.IntRange(0, len(lives)-1).Draw(t, "pod")] }
		groupKey := func(t *rapid.T) gang.Key {
			return gang.Of(with.NewPod("pod", with.Gang(rapid.SampledFrom([]string{"g", "h"}).Draw(t, "group")))).Key
		}
		groups := map[gang.Key]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"live watch":     func(t *rapid.T) { sendNext(&anyLife(t).live) },
			"finished watch": func(t *rapid.T) { sendNext(&anyLife(t).finished) },
			"set group": func(t *rapid.T) {
				key := groupKey(t)
				groups[key] = true
				l.SetGroup(&gang.Group{Key: key, Minimum: rapid.IntRange(0, 2).Draw(t, "minimum")}, false)
			},
			"delete group": func(t *rapid.T) { l.DeleteGroup(groupKey(t)) },
			"relabel node": func(t *rapid.T) {
				node := rapid.SampledFrom([]string{"n0", "n1"}).Draw(t, "node")
				models[node] = rapid.SampledFrom([]string{"h100", "t4"}).Draw(t, "model")
				l.SetNode(with.NewNode(node, with.Label("model", models[node])))
			},
			"move queue": func(t *rapid.T) {
				queue := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue")
				parents[queue] = rapid.SampledFrom([]string{"", "org"}).Draw(t, "parent")
				l.Quotas.Delete(queue)
				l.Settle()
				l.Quotas.Set(quota.FromQueue(with.NewQueue(queue, with.Parent(parents[queue]))))
			},
			"recount": func(t *rapid.T) {
				// A pod that one watch has seen finish may count until the other says so too.
				least, most := map[string]int{}, map[string]int{}
				for _, p := range lives {
					accounts := []string{p.queue, parents[p.queue]}
					if parents[p.queue] != "" {
						accounts = append(accounts, models[p.node])
					}
					for _, account := range accounts {
						if p.cached {
							most[account] += p.gpus
						}
						if p.cached && !p.succeeded {
							least[account] += p.gpus
						}
					}
				}
				for account, got := range map[string]int64{"a": used(l, "a"), "b": used(l, "b"), "org": used(l, "org"), "h100": l.Quotas.Queue("org").ByFlavor[0].Used[with.GPU] / amount.Whole} {
					require.GreaterOrEqual(t, int(got), least[account], account)
					require.LessOrEqual(t, int(got), most[account], account)
				}
			},
		})

		for _, p := range lives {
			for len(p.live)+len(p.finished) > 0 {
				sendNext(&p.live)
				sendNext(&p.finished)
			}
		}
		for key := range groups {
			l.DeleteGroup(key)
		}
		l.DeleteNode("n0")
		l.DeleteNode("n1")
		require.Equal(t, []int64{0, 0, 0}, []int64{used(l, "a"), used(l, "b"), used(l, "org")})
		require.Equal(t, make([]int, 6), []int{len(l.pods), len(l.workloads), len(l.groups), len(l.nodes), len(l.leaving), len(l.priorities)})
	})
}
