package gang

// The limits on one gang. Past them it waits, and says so.
const (
	// MaxMinimum is the largest minimum.
	MaxMinimum = 100_000
	// MaxShapes is the most kinds of waiting member that differ in what they ask of a node.
	MaxShapes = 1024
)
