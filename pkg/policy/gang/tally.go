package gang

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"time"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/topology"
)

// Tally is the state of a gang: its tree of pod sets, and what holds for all of them. A lone pod is a gang whose minimum is 1.
type Tally struct {
	PodSet
	// Problem, if not empty, keeps the gang waiting whatever its members.
	Problem string
	// GroupMissing means that the problem is a group object that does not exist.
	GroupMissing bool
	// Expecting means that more members may be on their way, though the gang could go on without them.
	Expecting bool
	// The gang is protected by the highest priority of its unfinished members.
	LowestPriority, HighestPriority int32
	// Created is when the oldest unfinished member was created.
	Created      time.Time
	RestartAfter RestartAfter
	// HasTopology means that the gang or one of its sets has a topology, or that it has segments.
	HasTopology bool
}

// Complete reports whether enough members exist to try placing them.
func (t *Tally) Complete() bool {
	return t.Problem == "" && !t.Short() && t.ShortChild() == nil && (t.Waiting == 0 || t.Step() > 0)
}

// Step is how many waiting members must be placed at once: the Need, or else the fewest that go together. It is 0 if no segment of those is ready.
func (t *Tally) Step() int {
	step, inSegments := t.Need(), 0
	if step > 0 {
		return step
	}
	for set := range t.Below() {
		if set.SegmentSize > 0 && set.Waiting > 0 {
			inSegments += set.Waiting
			if !set.Unready {
				step = min(set.Waiting, cmp.Or(step, set.Waiting))
			}
		}
	}
	if inSegments == 0 || inSegments < t.Waiting {
		return 1
	}
	return step
}

// Lacking returns the set that keeps an incomplete gang waiting and how many members it lacks, or nil if that is the whole gang.
func (t *Tally) Lacking() (*PodSet, int) {
	if set := t.ShortChild(); set != nil {
		return set, set.Need() - set.Waiting + set.InOptional
	}
	for set := range t.Below() {
		if set.Unready && set.Waiting > 0 && t.Need() == 0 {
			return set, set.SegmentSize - set.Present()
		}
	}
	return nil, 0
}

// counter is one call of Count.
type counter struct {
	Tally
	members iter.Seq[*Member]
	group   *Group
	run     *Run
	// roleMinimums has those that members give. parts has one bit for each Part among the live members.
	roleMinimums map[string]int
	parts        uint
	// ownedByPods and anyFinished save passes over the members.
	ownedByPods, anyFinished bool
	// paths leads to each role that has a minimum or a topology.
	paths          map[string][]*PodSet
	roleTopologies map[string]topology.Constraint
	// segmented means that there may be segments, and ranked that the members have their Ranks.
	segmented, ranked bool
	segments          []*segment
}

// Count tallies the members of a gang, and gives each its Path. The group may be nil, and so may a lone pod's run.
func Count(key Key, members iter.Seq[*Member], group *Group, run *Run) Tally {
	c := &counter{Tally: Tally{LowestPriority: math.MaxInt32, HighestPriority: math.MinInt32}, members: members, group: group, run: run}
	if group != nil {
		c.Problem, c.RestartAfter = group.Problem, group.RestartAfter
	}
	for member := range members {
		c.read(member)
	}
	if key.Source == Lone {
		c.Minimum = 1
		return c.Tally
	}
	c.settleMinimum()
	c.settleTopology()
	c.formSets()
	collected := c.addSuccesses()
	if c.segments != nil {
		collected = c.settleSegments(collected)
	}
	if c.Problem == "" && !c.Complete() {
		c.excuseAbsent(collected)
	}
	if c.HasTopology && c.Waiting > 0 && c.Complete() {
		c.rankMembers()
	}
	if c.Placed == 0 && c.parts&(1<<Follower) != 0 && c.parts&(1<<Lead) == 0 {
		c.Expecting = true
	}
	return c.Tally
}

// read adds what one member says of the gang, and counts a live one in the root.
func (c *counter) read(member *Member) {
	pod, membership := member.Object, &member.Membership
	member.Path, member.NewRun, member.Position, member.segment = nil, false, 0, nil
	if member.Stage == Finished {
		c.anyFinished = true
		return
	}
	// A role whose pods are all leaving is still wanted, so the gang waits for their replacements.
	if membership.RoleMinimum > c.roleMinimums[membership.Role] {
		if c.roleMinimums == nil {
			c.roleMinimums = map[string]int{}
		}
		c.roleMinimums[membership.Role] = membership.RoleMinimum
	}
	if member.Stage == Leaving {
		return
	}
	if member.Stage == Waiting {
		// The greatest of several problems, so that the message does not vary.
		c.Problem = max(c.Problem, membership.Problem)
	}
	c.add(nil, member.Stage, 1)
	priority := member.Priority()
	c.LowestPriority, c.HighestPriority = min(c.LowestPriority, priority), max(c.HighestPriority, priority)
	c.Minimum, c.parts = max(c.Minimum, membership.Minimum), c.parts|1<<membership.Part
	c.noteTopology(membership)
	c.RestartAfter = c.RestartAfter.Or(membership.RestartAfter)
	for i := range pod.OwnerReferences {
		c.ownedByPods = c.ownedByPods || pod.OwnerReferences[i].Kind == "Pod"
	}
	if created := pod.CreationTimestamp.Time; c.Created.IsZero() || created.Before(c.Created) {
		c.Created = created
	}
}

// settleMinimum takes the group's minimum unless the members give one.
func (c *counter) settleMinimum() {
	switch {
	case c.Minimum > 0:
	case c.group != nil:
		c.Minimum = max(1, c.group.Minimum)
	case c.Problem == "":
		c.GroupMissing = true
		c.Problem = fmt.Sprintf("its PodGroup does not exist, and its %d pods have no label %s", c.Gated+c.Waiting+c.Placed, v1alpha1.MinMemberLabel)
	}
	if c.Minimum > MaxMinimum {
		c.Problem = fmt.Sprintf("its PodGroup's minimum is %d, but may be at most %d", c.Minimum, MaxMinimum)
	}
}
