package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cli/term"
)

// longestMap is the most marks for one node. One with more GPUs is drawn to scale.
const longestMap = 16

type mark struct {
	style       term.Style
	glyph, name string
	count       int64
}

func (g GPUs) marks() []mark {
	return []mark{{term.Green, "#", "used", g.Used}, {term.Cyan, "h", "held", g.Held}, {term.Faint, ".", "free", g.Free}, {term.Red, "x", "stranded", g.Stranded}}
}

// Print implements term.Report.
func (r *Report) Print(p *term.Printer) {
	shown := slices.DeleteFunc(slices.Clone(r.Items), func(node Node) bool { return !p.Wide && node.GPUs.all() == 0 && r.Total.all() > 0 })
	if len(shown) == 0 {
		p.Paragraph(term.Plain, "There are no such nodes.")
		return
	}
	var headings []string
	for _, key := range strings.Split(r.Topology, ",")[:len(shown[0].Path)] {
		headings = append(headings, strings.ToUpper(strings.TrimPrefix(key[strings.LastIndexAny(key, "/.")+1:], "HyperNode of ")))
	}
	table := term.NewTable(append(headings, "NODE", "GPUS", "FREE", "CPU,MEM ASKED", "LOAD", "NOTE")...)
	for i, node := range shown {
		var free string
		domains := make([]term.Cell, len(node.Path))
		for level, value := range node.Path {
			if i == 0 || !slices.Equal(shown[i-1].Path[:level+1], node.Path[:level+1]) {
				domains[level] = term.Styled(term.Bold, cmp.Or(value, "-"))
			}
		}
		if r.Total.all() > 0 {
			free = fmt.Sprint(node.GPUs.Free, "/", node.GPUs.all())
		}
		notes := node.Closed
		if node.GPUs.FreeInParts > 0 {
			notes = append(slices.Clip(notes), fmt.Sprintf("%g more free in parts", node.GPUs.FreeInParts))
		}
		if len(node.HeldFor) > 0 {
			notes = append(slices.Clip(notes), "held for "+term.List(node.HeldFor))
		}
		table.Add(append(domains, term.Text(node.Name), draw(node.GPUs), term.Text(free),
			pair(node.Requested), pair(node.Load), term.Styled(term.Yellow, strings.Join(notes, "; ")))...)
	}
	p.Table(table)
	if r.Total.all() > 0 {
		legend := []term.Span{{Text: fmt.Sprint(r.Total.all(), " GPUs:")}}
		for _, m := range r.Total.marks() {
			legend = append(legend, term.Span{Style: m.style, Text: "  " + m.glyph}, term.Span{Text: fmt.Sprintf(" %d %s", m.count, m.name)})
		}
		p.Line()
		p.Line(legend...)
	}
	if left := len(r.Items) - len(shown); left > 0 {
		p.Paragraph(term.Faint, "-o wide adds "+term.Count(left, "node")+" without GPUs.")
	}
}

func draw(gpus GPUs) term.Cell {
	var cell term.Cell
	var counted, drawn int64
	for _, m := range gpus.marks() {
		counted += m.count
		if m.count > 0 {
			end := (counted*min(longestMap, gpus.all()) + gpus.all() - 1) / gpus.all()
			cell, drawn = append(cell, term.Span{Style: m.style, Text: strings.Repeat(m.glyph, int(end-drawn))}), end
		}
	}
	return cell
}

func pair(percents map[v1.ResourceName]int64) term.Cell {
	if len(percents) == 0 {
		return nil
	}
	return term.Text(fmt.Sprintf("%3d%% %3d%%", percents[v1.ResourceCPU], percents[v1.ResourceMemory]))
}
