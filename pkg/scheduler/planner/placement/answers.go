package placement

import (
	"cmp"
	"context"
	"encoding/binary"
	"strings"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

const (
	// rememberedAnswers bounds the memory of all tables together, at 32 bytes an answer.
	rememberedAnswers = 1 << 20
	fewestTables      = 16
	// parallelFrom is the number of stale nodes that is worth several goroutines.
	parallelFrom = 64
)

// answers remembers what the local plugins said, for the shapes used last.
type answers struct {
	tables map[tableKey]*table
	// uses counts the uses of any table, and sweptAt is what it was at the last Sweep.
	uses, sweptAt uint64
}

type tableKey struct {
	shape      Shape
	ignoreLoad bool
}

// table holds one shape's answers, by the position of the node.
type table struct {
	byPosition []answer
	// sparse serves instead for a pod that names its nodes, as a DaemonSet's does.
	sparse map[*Node]*answer

	// refusals and scaled hold each distinct value once. Refusal 0 is none.
	refusals     []*fwk.Status
	refusalIndex map[string]int32
	scaled       [][]fwk.PluginScore
	scaledIndex  map[string]int32
	// bestNodeTree is nil until the table is used for all nodes.
	bestNodeTree *bestNodeTree
	lastUse      uint64
}

// answer is what the local plugins say of one version of a node.
type answer struct {
	version uint64
	// score is the weighted sum of the scorers that need no scaling.
	score           int64
	refusal, scaled int32
}

// total adds the bonus for the answer's scaled value, if there is one.
func (a answer) total(bonus []int64) int64 {
	if int(a.scaled) < len(bonus) {
		return a.score + bonus[a.scaled]
	}
	return a.score
}

// Forget drops every remembered answer. Call it when a local plugin's inputs change, other than nodes and pods.
func (c *Cluster) Forget() { c.answers = answers{} }

// Sweep drops the answers for shapes that have not been seen since the last Sweep.
func (c *Cluster) Sweep() {
	a, kept := &c.answers, map[tableKey]*table{}
	for key, table := range a.tables {
		if table.lastUse > a.sweptAt {
			kept[key] = table
		}
	}
	a.tables, a.sweptAt = kept, a.uses
}

func newTable() *table {
	return &table{refusals: []*fwk.Status{nil}, refusalIndex: map[string]int32{}, scaledIndex: map[string]int32{}}
}

func (c *Cluster) tableFor(p *probe) *table {
	if p.only != nil {
		sparse := newTable()
		sparse.sparse = map[*Node]*answer{}
		return sparse
	}
	a, key := &c.answers, tableKey{p.member.Shape, p.ignoreLoad}
	found := a.tables[key]
	if found == nil {
		if a.tables == nil {
			a.tables = map[tableKey]*table{}
		}
		for len(a.tables) >= max(fewestTables, min(1024, rememberedAnswers/(len(c.nodes)+1))) {
			a.dropOldest()
		}
		found = newTable()
		a.tables[key] = found
	}
	if found.bestNodeTree != nil && found.bestNodeTree.epoch != c.journal.epoch {
		found.bestNodeTree = nil
	}
	a.uses++
	found.lastUse = a.uses
	if missing := len(c.nodes) - len(found.byPosition); missing > 0 {
		found.byPosition = append(found.byPosition, make([]answer, missing)...)
	}
	return found
}

func (a *answers) dropOldest() {
	oldest, oldestUse := tableKey{}, a.uses+1
	for key, table := range a.tables {
		if table.lastUse < oldestUse {
			oldest, oldestUse = key, table.lastUse
		}
	}
	delete(a.tables, oldest)
}

func (t *table) at(node *Node) *answer {
	if t.sparse == nil {
		return &t.byPosition[node.index]
	}
	if t.sparse[node] == nil {
		t.sparse[node] = &answer{}
	}
	return t.sparse[node]
}

// refusalAt is nil if the local filters pass.
func (t *table) refusalAt(node *Node) *fwk.Status { return t.refusals[t.at(node).refusal] }

// refresh asks the local plugins about those of nodes that have changed.
func (t *table) refresh(ctx context.Context, p *probe, nodes []*Node) error {
	var stale []*Node
	for _, node := range nodes {
		if t.at(node).version != node.version {
			stale = append(stale, node)
		}
	}
	if len(stale) == 0 {
		return nil
	}
	if err := p.preScore(ctx, stale[0]); err != nil {
		return err
	}
	profile := p.profile.Framework
	statuses, scores := make([]*fwk.Status, len(stale)), make([][]fwk.PluginScore, len(stale))
	ask := func(i int) {
		statuses[i] = profile.RunFilterPlugins(ctx, p.local, p.pod, stale[i].Info)
		if statuses[i].IsSuccess() {
			scores[i], statuses[i] = profile.RunRawScorePlugins(ctx, p.local, p.pod, stale[i].Info)
		}
	}
	if len(stale) >= parallelFrom {
		profile.Parallelizer().Until(ctx, len(stale), ask, metrics.Filter)
	} else {
		for i := range stale {
			ask(i)
		}
	}
	for i, node := range stale {
		if statuses[i].IsError() || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), statuses[i].AsError())
		}
		old := *t.at(node)
		*t.at(node) = t.record(p.profile, statuses[i], scores[i])
		t.at(node).version = node.version
		if t.bestNodeTree != nil {
			t.bestNodeTree.replace(t, node.index, old)
		}
	}
	return nil
}

func (t *table) record(profile *Profile, status *fwk.Status, scores []fwk.PluginScore) answer {
	if !status.IsSuccess() {
		key := status.Plugin() + status.Code().String() + strings.Join(status.Reasons(), "\n")
		if t.refusalIndex[key] == 0 {
			t.refusalIndex[key], t.refusals = int32(len(t.refusals)), append(t.refusals, status)
		}
		return answer{refusal: t.refusalIndex[key]}
	}
	var result answer
	var key []byte
	scaled := scores[:0]
	for _, score := range scores {
		if profile.ScaledScorers.Has(score.Name) {
			scaled, key = append(scaled, score), binary.AppendVarint(key, score.Score)
		} else {
			result.score += score.Score * profile.weights[score.Name]
		}
	}
	index, known := t.scaledIndex[string(key)]
	if !known {
		index = int32(len(t.scaled))
		t.scaledIndex[string(key)], t.scaled = index, append(t.scaled, scaled)
	}
	result.scaled = index
	return result
}
