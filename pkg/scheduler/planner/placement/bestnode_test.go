package placement

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestLeaderAgreesWithAScan(t *testing.T) {
	answers := rapid.Custom(func(t *rapid.T) answer {
		return answer{score: rapid.Int64Range(0, 5).Draw(t, "score"), refusal: rapid.Int32Range(0, 1).Draw(t, "refusal"), scaled: rapid.Int32Range(0, 2).Draw(t, "scaled")}
	})
	rapid.Check(t, func(t *rapid.T) {
		own := &table{byPosition: rapid.SliceOfN(answers, 1, 20).Draw(t, "answers"), bestNodeTree: &bestNodeTree{}}
		var nodes []*Node
		for i, answer := range own.byPosition {
			nodes = append(nodes, &Node{index: i})
			own.bestNodeTree.count(answer, 1)
		}
		for range 20 {
			bonus := rapid.SampledFrom([][]int64{nil, nil, nil, {0, 3, 1}}).Draw(t, "bonus")
			var want *Node
			for i, answer := range own.byPosition {
				if answer.refusal == 0 && (want == nil || answer.total(bonus) > own.byPosition[want.index].total(bonus)) {
					want = nodes[i]
				}
			}
			require.True(t, want == own.bestNodeTree.best(own, nodes, bonus), "the first of the best is %v", want)

			position := rapid.IntRange(0, len(nodes)-1).Draw(t, "position")
			old := own.byPosition[position]
			own.byPosition[position] = answers.Draw(t, "answer")
			own.bestNodeTree.replace(own, position, old)
		}
	})
}
