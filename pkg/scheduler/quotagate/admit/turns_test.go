package admit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
)

// trainer is a job under one quota of GPUs, whose group may leave them out.
type trainer struct {
	name         string
	size, perPod int
	statesGPUs   bool
	// byPhase means that it tries only while it is told to, and at once when that begins. Others try whatever they are told.
	byPhase      bool
	retry, runs  time.Duration
	created      time.Time
	nextTry      time.Time
	told         bool
	pods         int
	whole, ended time.Time
}

func (j *trainer) group() Group {
	amounts := v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}
	if j.statesGPUs {
		amounts[gpu] = gpus(j.size * j.perPod)[gpu]
	}
	g := Group{UID: types.UID(j.name), Name: j.name, Created: j.created, Need: Need(int32(j.size), amounts), Stated: Stated(amounts),
		Minimum: j.size, Members: j.pods, Started: j.pods == j.size}
	if j.pods > 0 {
		g = g.using(j.pods*j.perPod, "q")
		g.Largest = gpus(j.perPod)
	}
	return g
}

// trainers is a namespace of them, on nodes of 8 GPUs.
type trainers struct {
	now  time.Time
	hard int
	// oldPolicy reads no bars.
	oldPolicy bool
	jobs      []*trainer
	last      Decision
	// changes counts the decisions that had to be written.
	changes int
}

func (n *trainers) add(j trainer) *trainer {
	if j.created.IsZero() {
		j.created = n.now
	}
	n.jobs = append(n.jobs, &j)
	return &j
}

func (n *trainers) used() (total int) {
	for _, j := range n.jobs {
		total += j.pods * j.perPod
	}
	return total
}

func (n *trainers) present(j *trainer) bool { return !j.created.After(n.now) && j.ended.IsZero() }

func (n *trainers) decide() {
	quota := plain("q", n.hard, n.used())
	quota.PerPod = gpus(8)
	var groups []Group
	for _, j := range n.jobs {
		if n.present(j) {
			groups = append(groups, j.group())
		}
	}
	before := n.last
	n.last = Decide(n.now, []Quota{quota}, groups, before.Memory)
	if fmt.Sprint(before.Verdicts, before.Barred) != fmt.Sprint(n.last.Verdicts, n.last.Barred) {
		n.changes++
	}
}

// try creates as many pods as are let in, before the gate can see the first.
func (n *trainers) try(j *trainer) {
	verdict, barred := n.last.Verdicts["q"][types.UID(j.name)], len(n.last.Barred["q"][types.UID(j.name)]) > 0 && j.perPod > 0
	woken := j.byPhase && verdict.LetsIn() && !j.told
	j.told = verdict.LetsIn()
	if j.pods == j.size || !woken && n.now.Before(j.nextTry) {
		return
	}
	j.nextTry = n.now.Add(j.retry)
	if verdict == Waits || verdict == Paused && (j.byPhase || n.oldPolicy) || barred && !n.oldPolicy {
		return
	}
	for j.pods < j.size && n.used()+j.perPod <= n.hard {
		j.pods++
	}
	if j.pods == j.size {
		j.whole = n.now
	}
}

// pass lets time go by, a second at a time. Room that is freed can be taken before the gate sees it.
func (n *trainers) pass(duration time.Duration) {
	for end := n.now.Add(duration); n.now.Before(end); n.now = n.now.Add(time.Second) {
		n.decide()
		for _, j := range n.jobs {
			if n.present(j) && j.pods == j.size && n.now.Sub(j.whole) >= j.runs {
				j.pods, j.ended = 0, n.now
			}
		}
		for _, j := range n.jobs {
			if n.present(j) {
				n.try(j)
			}
		}
	}
}

func TestGroupsThatLeaveOutGPUsTakeTurns(t *testing.T) {
	for _, oldPolicy := range []bool{false, true} {
		n := &trainers{now: epoch, hard: 4, oldPolicy: oldPolicy}
		job := func(name string, perPod int) *trainer {
			return n.add(trainer{name: name, size: 4, perPod: perPod, byPhase: true, retry: 1000 * time.Second, runs: time.Hour})
		}
		a, b, c := job("a", 1), job("b", 1), job("c", 1)
		n.decide()
		require.Equal(t, "q: +a ~b ~c", summary(n.last))
		assert.Equal(t, Shortfall{Quota: "q", Resource: gpu, Turns: true}, n.last.Shortfalls["b"])

		n.pass(20 * time.Minute)
		changes := n.changes
		n.pass(20 * time.Minute)
		assert.Equal(t, changes, n.changes, "turns pass on and on under a full quota")

		cpus := job("cpus", 0)
		n.pass(SettleTime + time.Second)
		assert.Equal(t, []int{4, 0, 0, 4}, []int{a.pods, b.pods, c.pods, cpus.pods})

		n.pass(a.whole.Add(a.runs + 2*SettleTime + time.Second).Sub(n.now))
		assert.ElementsMatch(t, []int{4, 0}, []int{b.pods, c.pods}, "one is woken, and only one")
	}
}

func TestNoTurnsWhereThereIsRoomForTheLargestPods(t *testing.T) {
	n := &trainers{now: epoch, hard: 32}
	for _, name := range []string{"a", "b", "c"} {
		n.add(trainer{name: name, size: 2, perPod: 1})
	}
	n.decide()
	assert.Equal(t, "q: +a +b ~c", summary(n.last))
}

func TestAnAbandonedHalfBarsOthersOnlyForAWhile(t *testing.T) {
	n := &trainers{now: epoch, hard: 12}
	n.add(trainer{name: "half", size: 4, perPod: 1, pods: 2, nextTry: epoch.Add(24 * time.Hour)})
	late := n.add(trainer{name: "late", size: 4, perPod: 1, retry: time.Minute, runs: time.Hour})
	n.pass(IdleTimeout)
	assert.Zero(t, late.pods)
	n.pass(IdleTimeout)
	assert.Equal(t, 4, late.pods)
}

func TestUnknownNeedsNeverDeadlockAndHoldUpNoOtherWork(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		seconds := func(most int) time.Duration { return time.Duration(1+random.IntN(most)) * time.Second }
		n := &trainers{now: epoch, hard: 4 + random.IntN(20)}
		for i := range 2 + random.IntN(5) {
			size := 2 + random.IntN(3)
			n.add(trainer{name: fmt.Sprint("job", i), size: size, perPod: random.IntN(1 + min(8, n.hard/size)), statesGPUs: random.IntN(4) == 0,
				byPhase: random.IntN(2) == 0, retry: seconds(60), runs: seconds(300), created: epoch.Add(seconds(100))})
		}
		for slices.ContainsFunc(n.jobs, func(j *trainer) bool { return j.ended.IsZero() }) {
			require.Less(t, n.now.Sub(epoch), 2*time.Hour, "seed %d: a job never ran: %s", seed, summary(n.last))
			n.pass(time.Minute)
		}
		for _, j := range n.jobs {
			if j.perPod > 0 {
				continue
			}
			var patience time.Duration
			if j.byPhase && !j.statesGPUs {
				patience = time.Duration(len(n.jobs)) * (FirstTurn + SettleTime)
			}
			assert.LessOrEqual(t, j.whole.Sub(j.created), patience, "seed %d: %s needs no GPU", seed, j.name)
		}
	}
}
