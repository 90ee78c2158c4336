package packing

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func size(gpus, cpus, gibibytes int64) Size { return Size{float64(gpus), cpus * 1000, gibibytes << 30} }

func TestScorePrefers(t *testing.T) {
	type node struct{ all, free Size }
	big := size(8, 96, 384)
	empty := func(all Size) node { return node{all, all} }
	for name, test := range map[string]struct {
		pod           Size
		better, worse node
	}{
		"a partly used node to a whole one":        {size(1, 4, 16), node{big, size(7, 90, 360)}, empty(big)},
		"the fuller of two":                        {size(1, 4, 16), node{big, size(2, 30, 100)}, node{big, size(5, 60, 250)}},
		"breaking a small node to a big one":       {size(1, 4, 16), empty(size(2, 24, 96)), empty(big)},
		"a plain whole node to a rich one":         {size(8, 64, 256), empty(big), empty(size(8, 128, 768))},
		"a whole node to stranding GPUs by CPU":    {size(1, 30, 16), empty(big), node{big, size(4, 32, 200)}},
		"a whole node to stranding them by memory": {size(1, 4, 120), empty(big), node{big, size(4, 60, 124)}},
		"no GPUs for a pod that needs none":        {size(0, 4, 16), empty(size(0, 8, 32)), node{big, size(0, 60, 200)}},
		"used GPUs to free ones for such a pod":    {size(0, 4, 16), node{big, size(0, 60, 200)}, empty(big)},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Greater(t, Score(test.pod, test.better.all, test.better.free), Score(test.pod, test.worse.all, test.worse.free))
		})
	}
}

func TestStranded(t *testing.T) {
	node := size(8, 96, 384)
	assert.Zero(t, Stranded(node, node))
	assert.InDelta(t, 3, Stranded(node, size(4, 6, 384)), 0.001)
	assert.InDelta(t, 4, Stranded(node, size(4, 96, 0)), 0.001)
}

func TestScoreStaysInRange(t *testing.T) {
	sizes := rapid.Custom(func(t *rapid.T) Size {
		return Size{rapid.Float64Range(0, 64).Draw(t, "gpus"), rapid.Int64Range(0, 1<<20).Draw(t, "cpu"), rapid.Int64Range(0, 1<<45).Draw(t, "memory")}
	})
	rapid.Check(t, func(t *rapid.T) {
		score := Score(sizes.Draw(t, "pod"), sizes.Draw(t, "node"), sizes.Draw(t, "free"))
		assert.True(t, score >= 0 && score <= 100, score)
	})
}
