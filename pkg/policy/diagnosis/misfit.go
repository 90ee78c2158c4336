package diagnosis

import (
	"fmt"
	"strings"

	"muster.dev/muster/pkg/policy/topology"
)

// Misfit is members that must stay inside one domain, and found none with room.
type Misfit struct {
	// Set names a role or a segment, and is empty for the whole gang.
	Set       string `json:"set,omitempty"`
	IsSegment bool   `json:"isSegment,omitempty"`
	// Level is the widest at which no domain has room. Unknown means that no node has it.
	Level   string `json:"level"`
	Unknown bool   `json:"unknown,omitempty"`
	// Closest is the path of the domain that takes most: Fit of the Need. Started means that the set runs there, and has no choice.
	Closest string `json:"closest,omitempty"`
	Started bool   `json:"started,omitempty"`
	Need    int    `json:"need"`
	Fit     int    `json:"fit"`
	// SegmentsFit of the Segments have room. All members would have it in segments of SmallerSize, unless that is 0.
	Segments    int `json:"segments,omitempty"`
	SegmentsFit int `json:"segmentsFit,omitempty"`
	SmallerSize int `json:"smallerSize,omitempty"`
	// Warning says what is wrong with the HyperNodes.
	Warning string `json:"warning,omitempty"`
}

// SetName reads like `role "decode"`, "segment 2" or `segment "worker/0"`.
func SetName(name string, isSegment bool) string {
	switch role, segment, _ := strings.Cut(name, "/"); {
	case name == "":
		return "the gang"
	case !isSegment:
		return fmt.Sprintf("role %q", name)
	case strings.HasPrefix(name, "segment "):
		return name
	case strings.HasPrefix(segment, "segment "):
		return fmt.Sprintf("%s of role %q", segment, role)
	default:
		return fmt.Sprintf("segment %q", name)
	}
}

// String begins in lower case, and has no last full stop.
func (m *Misfit) String() string {
	var text string
	switch subject := SetName(m.Set, m.IsSegment); {
	case m.Unknown:
		text = fmt.Sprintf("%s must stay inside one domain, but no node has %s", subject, topology.Describe(m.Level))
	case m.Started:
		text = fmt.Sprintf("%s runs in the %s %s, which has room for %d of its %d waiting members", subject, m.Level, m.Closest, m.Fit, m.Need)
	default:
		text = fmt.Sprintf("no %s has room for %s: the closest, %s, takes %d of its %d members", m.Level, subject, m.Closest, m.Fit, m.Need)
	}
	if m.Segments > 1 {
		text += fmt.Sprintf("; %d of %d segments fit", m.SegmentsFit, m.Segments)
	}
	if m.SmallerSize > 0 {
		text += fmt.Sprintf("; the largest segments that would all fit have %d", m.SmallerSize)
	}
	if m.Warning != "" {
		text += "; " + m.Warning
	}
	return text
}
