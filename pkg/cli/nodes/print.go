package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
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
	return []mark{
		{term.Green, "#", "used", g.Used}, {term.Cyan, "h", "held", g.Held}, {term.Blue, "r", "reserved", g.Reserved}, {term.Faint, ".", "free", g.Free},
		{term.Red, "x", "stranded", g.Stranded}, {term.Yellow, "!", "unavailable", g.Unavailable}, {term.Faint, "?", "unknown", g.Unknown},
	}
}

// Print implements term.Report.
func (r *Report) Print(p *term.Printer) {
	shown := slices.DeleteFunc(slices.Clone(r.Items), func(node Node) bool { return !p.Wide && node.GPUs.All() == 0 && r.Total.All() > 0 })
	if len(shown) == 0 {
		p.Paragraph(term.Plain, "There are no such nodes.")
		return
	}
	var headings []string
	for _, level := range r.LevelNames() {
		headings = append(headings, strings.ToUpper(level))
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
		if r.Total.All() > 0 && r.Total.Unknown == 0 {
			free = fmt.Sprint(node.GPUs.Free, "/", node.GPUs.All())
		}
		notes := node.Closed
		if node.GPUs.FreeInParts > 0 {
			notes = append(slices.Clip(notes), fmt.Sprintf("%g more free in parts", node.GPUs.FreeInParts))
		}
		if len(node.HeldFor) > 0 {
			notes = append(slices.Clip(notes), "held for "+term.List(node.HeldFor))
		}
		if len(node.ReservedFor) > 0 {
			notes = append(slices.Clip(notes), "reserved for "+term.List(node.ReservedFor))
		}
		table.Add(append(domains, term.Text(node.Name), draw(node.GPUs), term.Text(free),
			pair(node.Requested), pair(node.Load), term.Styled(term.Yellow, strings.Join(notes, "; ")))...)
	}
	p.Table(table)
	if r.Total.All() > 0 {
		r.printModels(p)
		legend := []term.Span{{Text: fmt.Sprint(r.Total.All(), " GPUs:")}}
		for _, m := range r.Total.marks() {
			if r.Total.shows(m) {
				legend = append(legend, term.Span{Style: m.style, Text: "  " + m.glyph}, term.Span{Text: fmt.Sprintf(" %d %s", m.count, m.name)})
			}
		}
		p.Line()
		p.Line(legend...)
	}
	if left := len(r.Items) - len(shown); left > 0 {
		p.Paragraph(term.Faint, "-o wide adds "+term.Count(left, "node")+" without GPUs.")
	}
	if r.Total.Unknown > 0 {
		p.Paragraph(term.Yellow, "You may not list other namespaces' pods, so the unknown GPUs may be used or free. `kubectl muster queues` has the use of each queue.")
	}
}

// LevelNames has a short name for each level, such as "rack".
func (r *Report) LevelNames() (names []string) {
	for _, key := range strings.FieldsFunc(r.Topology, func(r rune) bool { return r == ',' }) {
		names = append(names, strings.TrimPrefix(key[strings.LastIndexAny(key, "/.")+1:], "HyperNode of "))
	}
	return names
}

// shows leaves out the states that no GPU is in, but for used and free.
func (g GPUs) shows(m mark) bool {
	return m.count > 0 || m.name == "used" || m.name == "free" && g.Unknown == 0
}

func (r *Report) printModels(p *term.Printer) {
	if len(r.Models) == 1 && r.Models[0].Name == "" {
		return
	}
	headings, totals := []string{"MODEL", "NODES", "GPUS"}, r.Total.marks()
	for _, m := range totals {
		headings = append(headings, strings.ToUpper(m.name))
	}
	table := term.NewTable(headings...)
	for _, model := range r.Models {
		row := []term.Cell{term.Text(cmp.Or(model.Name, "-")), term.Text(strconv.Itoa(model.Nodes)), term.Text(strconv.FormatInt(model.GPUs.All(), 10))}
		for i, m := range model.GPUs.marks() {
			if row = append(row, nil); r.Total.shows(totals[i]) {
				row[len(row)-1] = term.Text(strconv.FormatInt(m.count, 10))
			}
		}
		table.Add(row...)
	}
	p.Line()
	p.Table(table)
}

func draw(gpus GPUs) term.Cell {
	var cell term.Cell
	var counted, drawn int64
	for _, m := range gpus.marks() {
		counted += m.count
		if m.count > 0 {
			end := (counted*min(longestMap, gpus.All()) + gpus.All() - 1) / gpus.All()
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
