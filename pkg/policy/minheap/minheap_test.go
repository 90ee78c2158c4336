package minheap

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPopsInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOf(rapid.IntRange(0, 20)).Draw(t, "values")
		h := Heap[int]{Less: func(a, b int) bool { return a < b }}
		h.Reset(slices.Clone(values))
		slices.Sort(values)
		for _, want := range values {
			require.Equal(t, want, h.Pop())
		}
		require.Zero(t, h.Len())
	})
}

func TestMovedTellsWhereToRemove(t *testing.T) {
	type item struct{ value, index int }
	rapid.Check(t, func(t *rapid.T) {
		h := Heap[*item]{Less: func(a, b *item) bool { return a.value < b.value }, Moved: func(moved *item, index int) { moved.index = index }}
		var present []*item
		for _, value := range rapid.SliceOf(rapid.IntRange(-10, 20)).Draw(t, "pushes, or removals if negative") {
			if value >= 0 {
				present = append(present, &item{value: value})
				h.Push(present[len(present)-1])
			} else if len(present) > 0 {
				at := -value % len(present)
				remove := rapid.SampledFrom([]func(int) *item{h.Remove, h.Take}).Draw(t, "remove")
				require.Same(t, present[at], remove(present[at].index))
				require.Equal(t, -1, present[at].index)
				present = slices.Delete(present, at, at+1)
			}
			require.Equal(t, len(present), h.Len())
			if rapid.Bool().Draw(t, "go on without a look") {
				continue
			}
			for _, other := range present {
				require.LessOrEqual(t, h.Top().value, other.value)
			}
		}
	})
}
