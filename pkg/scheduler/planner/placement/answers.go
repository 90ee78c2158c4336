package placement

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
)

const (
	// rememberedAnswers bounds the memory of all tables together, at 32 bytes an answer.
	rememberedAnswers = 1 << 20
	fewestTables      = 16
	rememberedShapes  = 1 << 14
	// parallelFrom is the number of stale nodes that is worth several goroutines.
	parallelFrom = 64
)

// answers remembers what the local plugins said, for the shapes used last.
type answers struct {
	tables map[tableKey]*table
	// selected has counts of pods, by a namespace and the text of a selector.
	selected map[[2]string]*selectorCounts
	// uses counts the uses of any table, and sweptAt is what it was at the last Sweep.
	uses, sweptAt uint64
	// A shape that comes only once keeps its table until the next new shape. seen has those that have come before.
	seen     sets.Set[tableKey]
	newcomer *tableKey
}

type tableKey struct {
	shape Shape
	// A sizeless table has only the answers of the plugins that ignore requests.
	ignoreLoad, sizeless bool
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
	// scored is the last probe of this shape if scorers that look across nodes had a say, or nil. The next
	// pod borrows its state for the local scorers, and so needs PreScore only once, on its candidates.
	scored *probe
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
	*a = answers{tables: kept, uses: a.uses, sweptAt: a.uses}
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
	return c.table(tableKey{shape: p.member.Shape, ignoreLoad: p.ignoreLoad})
}

func (c *Cluster) table(key tableKey) *table {
	a := &c.answers
	found := a.tables[key]
	if found == nil {
		if a.tables == nil {
			a.tables = map[tableKey]*table{}
		}
		a.noteArrival(key)
		for len(a.tables) >= max(fewestTables, min(1024, rememberedAnswers/(len(c.nodes)+1))) {
			a.dropOldest()
		}
		found = newTable()
		a.tables[key] = found
	} else if a.newcomer != nil && *a.newcomer == key {
		a.newcomer = nil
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

func (a *answers) noteArrival(key tableKey) {
	if key.sizeless || a.seen.Has(key) {
		return
	}
	if a.newcomer != nil {
		delete(a.tables, *a.newcomer)
	}
	if a.seen == nil || len(a.seen) >= rememberedShapes {
		a.seen = sets.New[tableKey]()
	}
	a.seen.Insert(key)
	a.newcomer = &key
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

func (t *table) stale(nodes []*Node) (stale []*Node) {
	if !slices.ContainsFunc(nodes, func(node *Node) bool { return t.at(node).version == node.version }) {
		return nodes
	}
	for _, node := range nodes {
		if t.at(node).version != node.version {
			stale = append(stale, node)
		}
	}
	return stale
}

// refresh brings a table up to date for those of nodes that have changed.
func (c *Cluster) refresh(ctx context.Context, t *table, p *probe, nodes []*Node) (err error) {
	stale := t.stale(nodes)
	if len(stale) == 0 {
		return nil
	}
	if !p.preScored && t.scored != nil {
		p.local.scoreState, p.local.skipScorers = t.scored.state, t.scored.local.skipScorers
	} else if err := p.preScore(ctx, stale[:1]); err != nil {
		return err
	}
	c.lookAt(stale, p.member)
	var fresh []answer
	if len(stale) >= parallelFrom && p.composable() {
		fresh, err = c.compose(ctx, t, p, stale)
	} else {
		fresh, err = t.ask(ctx, p, p.local, stale)
	}
	if err == nil {
		t.store(stale, fresh)
	}
	return err
}

// ask runs some of the local plugins on each node.
func (t *table) ask(ctx context.Context, p *probe, plugins subset, nodes []*Node) ([]answer, error) {
	profile, scorers := p.profile.Framework, plugins.forScorers()
	statuses, scores := make([]*fwk.Status, len(nodes)), make([][]fwk.PluginScore, len(nodes))
	p.profile.each(ctx, len(nodes), parallelFrom, func(i int) {
		statuses[i] = profile.RunFilterPlugins(ctx, &plugins, p.pod, nodes[i].Info)
		if plugins.withDevices {
			statuses[i] = p.withDevices(statuses[i], nodes[i])
		}
		if statuses[i].IsSuccess() {
			scores[i], statuses[i] = profile.RunRawScorePlugins(ctx, scorers, p.pod, nodes[i].Info)
		}
	})
	answers := make([]answer, len(nodes))
	for i, status := range statuses {
		if status.IsError() {
			return nil, status.AsError()
		}
		answers[i] = t.record(p.profile, status, scores[i])
		if plugins.withDevices {
			answers[i].score -= p.passedOver(nodes[i])
		}
	}
	return answers, ctx.Err()
}

func (t *table) store(nodes []*Node, answers []answer) {
	for i, node := range nodes {
		old := *t.at(node)
		*t.at(node) = answers[i]
		t.at(node).version = node.version
		if t.bestNodeTree != nil {
			t.bestNodeTree.replace(t, node.index, old)
		}
	}
}

func (t *table) record(profile *Profile, status *fwk.Status, scores []fwk.PluginScore) answer {
	if !status.IsSuccess() {
		if last := t.refusals[len(t.refusals)-1]; last != nil && last.Plugin() == status.Plugin() && last.Code() == status.Code() && slices.Equal(last.Reasons(), status.Reasons()) {
			return answer{refusal: int32(len(t.refusals) - 1)}
		}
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
