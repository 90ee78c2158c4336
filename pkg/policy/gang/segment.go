package gang

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/topology"
)

// segment is members that come and go together, before they are a set.
type segment struct {
	Segmentation
	name string
	// index is its place among those of its Segmentation. The lowest make the minimum.
	index   int
	members []*Member
	// role is the path to the role that it is in, or nil.
	role []*PodSet
	// needed ones are in the minimum.
	needed bool
	// path leads to its own set.
	path []*PodSet
}

// formSegments makes a set of each segment, and of each of Volcano's sub-groups.
func (c *counter) formSegments(leads sets.Set[*Member]) {
	// Members come one by one, and most counts are of a gang that cannot start anyway.
	fresh := c.Placed == 0 && !c.anyFinished && len(c.run.owners) == 0 && c.parts&(1<<Forerunner) == 0
	if fresh && c.Gated+c.Waiting < c.Minimum {
		if c.group != nil {
			c.checkSize(c.group.Segmentation.Size)
		}
		return
	}
	cut, loose := c.bySegmentation()
	var segments []*segment
	for _, key := range slices.SortedFunc(maps.Keys(cut), func(a, b cutKey) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
		if key.byLabels {
			segments = append(segments, subGroupsOf(key.Segmentation, cut[key])...)
			continue
		}
		if len(cut) == 1 && len(loose) == 0 && c.Placed == 0 {
			c.checkSize(key.Size)
		}
		segments = append(segments, c.segmentsOf(key.Segmentation, cut[key])...)
	}
	slices.SortStableFunc(segments, func(a, b *segment) int { return a.index - b.index })
	for _, s := range slices.Backward(segments) {
		c.findRole(s)
		s.needed = s.needed || slices.ContainsFunc(s.members, leads.Has)
	}
	c.chooseMinimum(segments, loose)
	for _, s := range segments {
		if s.needed || len(s.members) > 0 {
			c.addSegment(s)
		}
	}
}

type cutKey struct {
	Segmentation
	byLabels bool
}

// bySegmentation sorts the members that are live, or succeeded in this run. It counts those in no segment by their role's set, or under nil.
func (c *counter) bySegmentation() (cut map[cutKey][]*Member, loose map[*PodSet]int) {
	cut, loose = map[cutKey][]*Member{}, map[*PodSet]int{}
	var current currentRun
	if c.anyFinished {
		current = c.run.current(c.members)
	}
	for member := range c.members {
		if !member.live() && (!member.succeeded(c.group) || !current.counts(ownerOf(member.Object), EndedAt(member.Object))) {
			continue
		}
		key := cutKey{member.Membership.Segmentation, member.Membership.SubGroup != ""}
		if key.Size == 0 && c.group != nil {
			key = cutKey{Segmentation: c.group.Segmentation}
		}
		if key.Size > 0 {
			cut[key] = append(cut[key], member)
		} else {
			loose[first(c.paths[member.Membership.Role])]++
		}
	}
	return cut, loose
}

func first(path []*PodSet) *PodSet {
	if len(path) == 0 {
		return nil
	}
	return path[0]
}

func (c *counter) checkSize(size int) {
	if size > 0 && c.Minimum%size != 0 {
		c.Problem = cmp.Or(c.Problem, fmt.Sprintf("its segment size of %d (%s) does not divide its minimum of %d", size, v1alpha1.SegmentSizeAnnotation, c.Minimum))
	}
}

// segmentsOf also returns those of the lowest segments that have no member yet.
func (c *counter) segmentsOf(segmentation Segmentation, members []*Member) []*segment {
	c.position(members, segmentation.Size)
	byIndex, highest := map[int]*segment{}, 0
	at := func(index int) *segment {
		if byIndex[index] == nil {
			byIndex[index] = &segment{Segmentation: segmentation, name: "segment " + strconv.Itoa(index), index: index}
		}
		return byIndex[index]
	}
	for _, member := range members {
		s := at((member.Position - 1) / segmentation.Size)
		s.members, highest = append(s.members, member), max(highest, s.index)
	}
	for index := range min(highest, c.Size()/segmentation.Size+1) {
		at(index)
	}
	segments := slices.SortedFunc(maps.Values(byIndex), func(a, b *segment) int { return a.index - b.index })
	// One with no member is taken to be of the next one's role.
	for i, s := range slices.Backward(segments) {
		if len(s.members) > 0 {
			s.role = c.paths[s.members[0].Membership.Role]
		} else {
			s.role = segments[i+1].role
		}
	}
	return segments
}

// subGroupsOf has those first that are nearest to running whole, since any may make the minimum.
func subGroupsOf(segmentation Segmentation, members []*Member) []*segment {
	byName, started := map[string]*segment{}, map[*segment]int{}
	for _, member := range members {
		name := member.Membership.SubGroup
		if byName[name] == nil {
			byName[name] = &segment{Segmentation: segmentation, name: name}
		}
		s := byName[name]
		s.members = append(s.members, member)
		if member.Stage >= Placed {
			started[s] = min(s.Size, started[s]+1)
		}
	}
	segments := slices.SortedFunc(maps.Values(byName), func(a, b *segment) int {
		return cmp.Or(started[b]-started[a], min(b.Size, len(b.members))-min(a.Size, len(a.members)), len(a.name)-len(b.name), cmp.Compare(a.name, b.name))
	})
	for i, s := range segments {
		s.index = i
	}
	return segments
}

// findRole puts a segment of several roles beside them. Its members still count towards their minimums, so those need it.
func (c *counter) findRole(s *segment) {
	if len(s.members) == 0 {
		return
	}
	s.role = c.paths[s.members[0].Membership.Role]
	if !slices.ContainsFunc(s.members, func(member *Member) bool { return first(c.paths[member.Membership.Role]) != first(s.role) }) {
		return
	}
	s.role = nil
	for _, member := range s.members {
		switch role := first(c.paths[member.Membership.Role]); {
		case role == nil:
		case role.Topology != (topology.Constraint{}):
			c.Problem = max(c.Problem, fmt.Sprintf("its role %s has a topology, so its members must fill whole segments of %d", quote(role.Name), s.Size))
		case role.Minimum > 0:
			role.Minimum, s.needed = role.Minimum-1, true
		}
	}
}

// chooseMinimum takes the lowest segments, for what the members outside them leave of each role's minimum, and then of the gang's.
func (c *counter) chooseMinimum(segments []*segment, counted map[*PodSet]int) {
	for _, s := range segments {
		if s.needed {
			counted[first(s.role)] += s.Size
		}
	}
	for _, s := range segments {
		if role := first(s.role); role != nil && !s.needed && counted[role] < role.Minimum {
			s.needed, counted[role] = true, counted[role]+s.Size
		}
	}
	sum := counted[nil]
	for _, role := range c.Children {
		sum += max(role.Minimum, counted[role])
	}
	for _, s := range segments {
		if !s.needed && sum < c.Minimum {
			s.needed, sum = true, sum+s.Size
		}
	}
}

func (c *counter) addSegment(s *segment) {
	s.path = addSet(cmp.Or(first(s.role), &c.PodSet), s.role, s.name, 0)
	set := s.path[len(s.path)-1]
	set.SegmentSize, set.Topology = s.Size, s.Topology
	if s.needed {
		set.Minimum = s.Size
	}
	for _, member := range s.members {
		member.segment = s
	}
	c.segments = append(c.segments, s)
}

// settleSegments says which of the segments above the minimum may start. Any may lack as many members as succeeded in one that is unknown.
func (c *counter) settleSegments(collected setCounts) setCounts {
	unknown := c.Succeeded + collected[nil]
	for member := range c.members {
		if member.segment != nil && !member.live() {
			unknown--
		}
	}
	if unknown > 0 && collected == nil {
		collected = setCounts{}
	}
	for _, s := range c.segments {
		set := s.path[len(s.path)-1]
		if unknown > 0 {
			collected[set] = unknown
		}
		if !set.Optional() {
			continue
		}
		set.Unready = set.Placed == 0 && set.Waiting+set.Succeeded+max(0, unknown) < s.Size
		c.InOptional += set.Waiting
		if len(s.role) > 0 {
			s.role[0].InOptional += set.Waiting
		}
	}
	return collected
}

// SegmentOf returns the segment on a path, or nil.
func SegmentOf(path []*PodSet) *PodSet {
	for _, set := range path {
		if set.SegmentSize > 0 {
			return set
		}
	}
	return nil
}

// Segment returns the live member's segment, or nil.
func (m *Member) Segment() *PodSet { return SegmentOf(m.Path) }

// Together returns the widest set on a path, inside another or the root, that is a segment or has a topology. It is nil if there is none.
func Together(path []*PodSet, inside *PodSet) *PodSet {
	for _, set := range path[slices.Index(path, inside)+1:] {
		if set.SegmentSize > 0 || set.Topology != (topology.Constraint{}) {
			return set
		}
	}
	return nil
}

// Segmented is a member in any form.
type Segmented interface{ Segment() *PodSet }

// Units groups what comes and goes together: each segment, and each member outside one. It keeps their order.
func Units[M Segmented](members []M) (units [][]M) {
	index := map[*PodSet]int{}
	for i, member := range members {
		segment := member.Segment()
		if at, known := index[segment]; known {
			units[at] = append(units[at], member)
			continue
		}
		if segment != nil {
			index[segment] = len(units)
		}
		units = append(units, members[i:i+1:i+1])
	}
	return units
}

// FirstUnits returns the first count members, and the rest of their segments.
func FirstUnits[M Segmented](members []M, count int) []M {
	count = min(count, len(members))
	begun, taken := sets.New[*PodSet](), members[:count:count]
	for i, member := range members {
		if segment := member.Segment(); segment != nil && i < count {
			begun.Insert(segment)
		} else if begun.Has(segment) {
			taken = append(taken, member)
		}
	}
	return taken
}
