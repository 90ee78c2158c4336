package admit

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
)

// The model is a namespace in which controllers create one-GPU pods in turn,
// under the policy and the quotas, and a gang runs once it has all of them.

type modelQuota struct {
	name string
	hard int
	// classes is a bit for each class of pod that it covers, or 0 for no scope.
	classes int
}

func (q modelQuota) covers(j *modelJob) bool { return q.classes == 0 || q.classes&j.class != 0 }

type modelJob struct {
	name        string
	class, size int
	created     time.Time
	// abandoned jobs never create a pod.
	abandoned bool
	pods      int
	finished  bool
}

type model struct {
	random *rand.Rand
	now    time.Time
	quotas []modelQuota
	jobs   []*modelJob
	memory Memory
}

func newModel(seed uint64) *model {
	m := &model{random: rand.New(rand.NewPCG(seed, 0)), now: epoch}
	for i := range 1 + m.random.IntN(3) {
		m.quotas = append(m.quotas, modelQuota{fmt.Sprint("q", i), 3 + m.random.IntN(8), max(0, m.random.IntN(10)-3)})
	}
	for i := range 2 + m.random.IntN(6) {
		m.jobs = append(m.jobs, &modelJob{
			name: fmt.Sprint("job", i), class: 1 << m.random.IntN(3), size: 1 + m.random.IntN(6),
			created: epoch.Add(time.Duration(m.random.IntN(300)) * time.Second), abandoned: m.random.IntN(5) == 0,
		})
	}
	return m
}

func (m *model) used(q modelQuota) int {
	total := 0
	for _, j := range m.jobs {
		if q.covers(j) {
			total += j.pods
		}
	}
	return total
}

func (m *model) decide() Decision {
	var quotas []Quota
	for _, q := range m.quotas {
		quota := plain(q.name, q.hard, m.used(q))
		quota.Scoped = q.classes != 0
		quotas = append(quotas, quota)
	}
	var groups []Group
	for _, j := range m.jobs {
		if j.created.After(m.now) {
			continue
		}
		group := gang(j.name, j.size)
		group.Created, group.Started = j.created, j.pods == j.size
		group.Used, group.UsedIn = gpus(j.pods), map[string]v1.ResourceList{}
		for _, q := range m.quotas {
			if j.pods > 0 && q.covers(j) {
				group.UsedIn[q.name] = group.Used
			}
		}
		if j.finished {
			group.Outcome = Finished
		}
		groups = append(groups, group)
	}
	m.random.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
	decision := Decide(m.now, quotas, groups, m.memory)
	m.memory = decision.Memory
	return decision
}

// comeToRest decides again and again with nothing changed, as each write makes
// the gate do. A lapse reorders the line, so it may take a few rounds.
func (m *model) comeToRest(t *testing.T) Decision {
	before := m.decide()
	for range m.jobs {
		after := m.decide()
		if summary(after) == summary(before) {
			return after
		}
		before = after
	}
	require.Fail(t, "the answer keeps changing while nothing else does")
	return before
}

// restart keeps only what the annotations say.
func (m *model) restart() {
	for uid, record := range m.memory {
		maps.DeleteFunc(record.Admissions, func(_ string, a Admission) bool { return a.withdrawn() })
		for name := range record.Admissions {
			record.Admissions[name] = Admission{}
		}
		m.memory[uid] = Record{Admissions: record.Admissions}
	}
}

func (m *model) owes(j *modelJob) bool {
	tooSmall := func(q modelQuota) bool { return q.covers(j) && q.hard < j.size }
	return !j.finished && !j.abandoned && !slices.ContainsFunc(m.quotas, tooSmall)
}

func (m *model) step(t *testing.T, decision Decision, j *modelJob) {
	if j.abandoned || j.finished || j.created.After(m.now) {
		return
	}
	if j.pods == j.size {
		if m.random.IntN(3) == 0 {
			j.pods, j.finished = 0, true
		}
		return
	}
	refuses := func(q modelQuota) bool { return q.covers(j) && decision.Verdicts[q.name][gang(j.name, 0).UID] == Waits }
	if slices.ContainsFunc(m.quotas, refuses) {
		require.Zero(t, j.pods, "%s was stopped halfway", j.name)
		return
	}
	j.pods++
	for _, q := range m.quotas {
		require.LessOrEqual(t, m.used(q), q.hard, "%s was let in, and %s has no room for it", j.name, q.name)
	}
}

// Every gang that is let in has room for all its pods, and every gang that could fit runs.
func TestNoDeadlockAndNoStarvation(t *testing.T) {
	for seed := range uint64(500) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(seed)
			for slices.ContainsFunc(m.jobs, m.owes) {
				require.Less(t, m.now.Sub(epoch), 6*time.Hour, "a gang that could fit never ran")
				decision := m.decide()
				if m.random.IntN(2) == 0 {
					decision = m.comeToRest(t)
				}
				for _, j := range m.jobs {
					m.step(t, decision, j)
				}
				if m.random.IntN(200) == 0 {
					m.restart()
				}
				m.now = m.now.Add(time.Duration(m.random.IntN(40_000)) * time.Millisecond)
			}
		})
	}
}
