// Package minheap is container/heap for a slice of values, without boxing them.
package minheap

import "container/heap"

// Heap keeps the least item on top. Set Less before use.
type Heap[T any] struct {
	Less func(a, b T) bool
	// Moved, if set, learns each item's index for Remove: -1 once it has left.
	Moved func(item T, index int)

	items []T
	// unordered means that Take has left the order to the next call that needs it.
	unordered bool
}

// Reset makes items the content, in linear time. It does not call Moved for items that stay in place.
func (h *Heap[T]) Reset(items []T) {
	h.items, h.unordered = items, true
	h.order()
}

func (h *Heap[T]) order() {
	if h.unordered {
		h.unordered = false
		heap.Init(sorter[T]{h})
	}
}

// Len returns the number of items.
func (h *Heap[T]) Len() int { return len(h.items) }

// Top returns the least item of a heap that is not empty.
func (h *Heap[T]) Top() T {
	h.order()
	return h.items[0]
}

// Push adds an item.
func (h *Heap[T]) Push(item T) {
	h.items = append(h.items, item)
	h.moved(item, len(h.items)-1)
	heap.Fix(sorter[T]{h}, len(h.items)-1)
}

// Pop removes and returns the least item.
func (h *Heap[T]) Pop() T {
	h.order()
	return h.Remove(0)
}

// Remove removes and returns the item at an index.
func (h *Heap[T]) Remove(index int) T {
	unordered := h.unordered
	item := h.Take(index)
	h.unordered = unordered
	if index < len(h.items) {
		heap.Fix(sorter[T]{h}, index)
	}
	return item
}

// Take is Remove in constant time, for drawing many items at random. The next Top or Pop then takes linear time.
func (h *Heap[T]) Take(index int) T {
	item, last := h.items[index], len(h.items)-1
	sorter[T]{h}.Swap(index, last)
	clear(h.items[last:])
	h.items, h.unordered = h.items[:last], true
	h.moved(item, -1)
	return item
}

func (h *Heap[T]) moved(item T, index int) {
	if h.Moved != nil {
		h.Moved(item, index)
	}
}

// sorter serves heap.Init and heap.Fix, which never push or pop.
type sorter[T any] struct{ heap *Heap[T] }

func (s sorter[T]) Len() int           { return len(s.heap.items) }
func (s sorter[T]) Less(i, j int) bool { return s.heap.Less(s.heap.items[i], s.heap.items[j]) }
func (s sorter[T]) Push(any)           { panic("minheap: unused") }
func (s sorter[T]) Pop() any           { panic("minheap: unused") }
func (s sorter[T]) Swap(i, j int) {
	items := s.heap.items
	items[i], items[j] = items[j], items[i]
	s.heap.moved(items[i], i)
	s.heap.moved(items[j], j)
}
