package topology

import "cmp"

// Numbering is who gave a member its index.
type Numbering int

const (
	// Unranked members come last, by name.
	Unranked Numbering = iota
	// Gapless indexes count from 0, so a gap is a member that is missing.
	Gapless
	// Ordered indexes may begin anywhere, and skip numbers.
	Ordered
	// Explicit indexes are Ordered ones that the user gave. They come first.
	Explicit
)

// Rank is a member's place in its gang's order.
type Rank struct {
	Series
	Index int
	// Name is the pod's, and breaks ties.
	Name string
}

// Series is the members that are numbered together, such as one Job's.
type Series struct {
	Numbering Numbering
	// Role is set only where each role has its own numbers.
	Role string
	// Template and Replica tell a controller's series apart, such as a JobSet's Jobs.
	Template string
	Replica  int
}

// Compare is negative if r comes first.
func (r *Rank) Compare(other *Rank) int {
	if r.Series != other.Series {
		return cmp.Or(int(other.Numbering-r.Numbering), cmp.Compare(r.Role, other.Role), cmp.Compare(r.Template, other.Template), r.Replica-other.Replica)
	}
	if r.Index != other.Index {
		return r.Index - other.Index
	}
	return cmp.Or(len(r.Name)-len(other.Name), cmp.Compare(r.Name, other.Name))
}
