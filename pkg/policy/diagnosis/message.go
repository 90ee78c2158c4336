package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// Message renders the diagnosis for the pod's PodScheduled condition.
func (d *Diagnosis) Message() string {
	switch d.Cause {
	case MembersMissing:
		return d.Gang.missingText()
	case InvalidGang:
		return d.subject() + d.Detail
	case QueueLimit:
		return d.subject() + d.quotaText()
	case StrictOrder:
		return fmt.Sprintf("queue %q is StrictFIFO, and work ahead in its line is still waiting", d.Queue)
	case NoRoom:
		return d.noRoomText()
	case Preempting:
		holder := "the pod"
		if d.Gang != nil {
			holder = "gang " + d.Gang.Name
		}
		return "room is held for " + holder + " while the pods that it preempts exit"
	case PlanningTimedOut:
		return fmt.Sprintf("%splanning took more than %s, so it is tried again after other work", d.subject(), d.Detail)
	default:
		return d.Detail
	}
}

func (d *Diagnosis) subject() string {
	if d.Gang == nil {
		return ""
	}
	return "gang " + d.Gang.Name + ": "
}

func (g *Gang) missingText() string {
	text := fmt.Sprintf("gang %s has %d of the %d members that it needs", g.Name, g.Present, g.Minimum)
	if g.RoleLacks > 0 && g.Present >= g.Minimum {
		text = fmt.Sprintf("gang %s has %d members, but its %s lacks %d", g.Name, g.Present, SetName(g.ShortRole, g.ShortIsSegment), g.RoleLacks)
	} else if g.RoleLacks > 0 {
		text += fmt.Sprintf(", and its %s lacks %d", SetName(g.ShortRole, g.ShortIsSegment), g.RoleLacks)
	}
	if g.Gated > 0 {
		text += fmt.Sprintf(", and %d more that are gated", g.Gated)
	}
	if g.ResourceQuota != "" {
		text += fmt.Sprintf(". The rest cannot be created: %s. Pending pods count against a ResourceQuota, so gangs that each have some can deadlock", g.ResourceQuota)
	}
	return text
}

func (d *Diagnosis) noRoomText() string {
	var text strings.Builder
	switch gang := d.Gang; {
	case gang == nil:
	case gang.Need == 0:
		fmt.Fprintf(&text, "gang %s has its minimum, and no room for more members: ", gang.Name)
	default:
		fmt.Fprintf(&text, "gang %s: %d of the %d members that must start together fit. For the next, ", gang.Name, gang.Fit, gang.Need)
	}
	nodes := d.Nodes
	text.WriteString(nodes.text())
	note := func(applies bool, sentence string) {
		if applies {
			text.WriteString(" " + sentence)
		}
	}
	note(d.Preemption == Never, "preemption: not eligible due to preemptionPolicy=Never.")
	note(d.Preemption == NoVictims && nodes.Total > 0, "preemption: "+nodes.noVictims().text())
	note(d.Preemption == TimedOut, "preemption: the search for victims ran out of time, and is tried again.")
	note(len(d.Shortfalls) > 0, "On those that are closed, "+d.quotaText()+".")
	note(nodes.Topology != "", "The gang must stay inside one value of "+nodes.Topology+", and the counts are for the closest; autoscalers cannot see this topology.")
	if misfit := nodes.Misfit; misfit != nil {
		note(true, "Topology: "+misfit.String()+".")
		note(nodes.Topology == "", "The counts are for the closest domain; autoscalers cannot see this topology.")
	}
	note(nodes.Held, "Room is held for other waiting work, which autoscalers cannot see.")
	note(nodes.OnlyLoad, "Only the nodes' real load is in the way, and autoscalers see that only through the overload taint.")
	note(d.Preemption == BackingOff, "Its last preemption failed or lost its room to another scheduler, so the next waits.")
	note(d.Preemption == DryRun, "Preemption would make room, but dryRun is on.")
	return text.String()
}

// text is kube-scheduler's sentence about the nodes.
func (n *Nodes) text() string {
	switch {
	case n.Refusal != "":
		return fmt.Sprintf("0/%d nodes are available: %s.", n.Total, n.Refusal)
	case n.Total == 0:
		return "no nodes available to schedule pods."
	}
	var counted []string
	for _, reason := range slices.Sorted(maps.Keys(n.Reasons)) {
		counted = append(counted, fmt.Sprint(n.Reasons[reason], " ", reason))
	}
	return fmt.Sprintf("0/%d nodes are available: %s.", n.Total, strings.Join(counted, ", "))
}

// noVictims counts the nodes as kube-scheduler's preemption does.
func (n *Nodes) noVictims() *Nodes {
	reasons := map[string]int{"Preemption is not helpful for scheduling": n.Hopeless, "No preemption victims found for incoming pod": n.Total - n.Hopeless}
	maps.DeleteFunc(reasons, func(_ string, nodes int) bool { return nodes == 0 })
	return &Nodes{Total: n.Total, Reasons: reasons}
}

func (d *Diagnosis) quotaText() string {
	texts := make([]string, len(d.Shortfalls))
	for i, short := range d.Shortfalls {
		texts[i] = short.String()
	}
	return strings.Join(texts, "; ")
}

// Account names the account that has the limit.
func (s Shortfall) Account() quota.AccountID {
	return quota.AccountID{Queue: s.Queue, Flavor: s.Flavor, User: s.User}
}

func (s Shortfall) String() string {
	format := func(value int64) string { return amount.Format(s.Resource, value) }
	used := format(s.Used)
	if s.Held > 0 {
		used += fmt.Sprintf(" (%s of it held for waiting work)", format(s.Held))
	}
	if s.Earmarked > 0 {
		used += fmt.Sprintf(" and %s earmarked for work that waits for nodes", format(s.Earmarked))
	}
	return fmt.Sprintf("%s is short of %s: asked %s, used %s, limit %s", s.Account(), s.Resource, format(s.Asked), used, format(s.Limit))
}
