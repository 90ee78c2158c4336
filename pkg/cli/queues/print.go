package queues

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/policy/amount"
)

const shortestBar, usualBar, longestBar = 8, 16, 48

// Print implements term.Report.
func (r *Report) Print(p *term.Printer) {
	if len(r.Items) == 0 {
		p.Paragraph(term.Plain, "There are no queues, so no pod has a quota.")
		return
	}
	r.printTree(p)
	snapshot.PrintHidden(p, r.Hidden)
}

func (r *Report) printTree(p *term.Printer) {
	table := term.NewTable("QUEUE", "RESOURCE", "USED", "GUARANTEED", "LIMIT", "PENDING", "RESERVED", "HELD", "WEIGHT", "POLICY", "TIME-LIMIT", "GPU-HOURS", "USE")
	var bars []func(width int) term.Cell
	addRow := func(label term.Cell, usage Usage, name v1.ResourceName, pending, reserved string, details [4]string) {
		held := ""
		if p.Wide {
			held = quantity(usage.Held, name, "0")
		}
		table.Add(label, term.Text(string(name)), term.Text(quantity(usage.Used, name, "0")), term.Text(quantity(usage.Guaranteed, name, "-")),
			term.Text(quantity(usage.Limit, name, "-")), term.Text(pending), term.Text(reserved), term.Text(held), term.Text(details[0]), term.Text(details[1]), term.Text(details[2]), term.Text(details[3]))
		bars = append(bars, func(width int) term.Cell { return bar(usage, name, width) })
	}
	for _, queue := range r.Items {
		label := term.Cell{{Style: term.Faint, Text: queue.branch}, {Style: term.Bold, Text: queue.Name}}
		details := queue.details(p.Wide)
		for _, name := range queue.shown(p.Wide) {
			addRow(label, queue.Usage, name, quantity(queue.Pending, name, "0"), quantity(queue.Reserved, name, ""), details)
			label, details = term.Styled(term.Faint, queue.trunk), [4]string{}
		}
		for _, flavor := range queue.Flavors {
			for _, name := range names(flavor.Guaranteed, flavor.Limit) {
				addRow(term.Cell{label[0], {Text: " [" + flavor.Name + "]"}}, flavor.Usage, name, "-", "", [4]string{})
			}
		}
	}
	width := usualBar
	if p.Width > 0 {
		width = min(longestBar, p.Width-table.Width())
	}
	for row, draw := range bars {
		if width >= shortestBar {
			table.Extend(row, draw(width))
		}
	}
	p.Table(table)
	if width >= shortestBar {
		p.Line()
		p.Line(term.Span{Style: term.Green, Text: "#"}, term.Span{Text: " used  "}, term.Span{Style: term.Yellow, Text: "+"}, term.Span{Text: " borrowed  "},
			term.Span{Style: term.Green, Text: "-"}, term.Span{Text: " guaranteed but idle  "}, term.Span{Style: term.Faint, Text: "."}, term.Span{Text: " up to the limit"})
	}
	for _, queue := range r.Items {
		if queue.Problem != "" {
			p.Paragraph(term.Red, queue.Name+" starts nothing: "+queue.Problem+".")
		}
		if queue.Overcommitted != "" {
			p.Paragraph(term.Yellow, "Overcommitted: "+queue.Overcommitted+".")
		}
		if queue.Paused {
			p.Paragraph(term.Yellow, queue.Name+" is paused: nothing new starts in or below it.")
		}
		for _, warning := range queue.Warnings {
			p.Paragraph(term.Yellow, queue.Name+": "+warning+".")
		}
	}
}

// details has the weight, the policy, the time limit and the GPU-hours.
func (q *Queue) details(wide bool) (details [4]string) {
	if !wide {
		return details
	}
	if q.Strict {
		details[1] = string(v1alpha1.StrictFIFO)
	}
	if q.TimeLimitSeconds > 0 {
		details[2] = duration.HumanDuration(time.Duration(q.TimeLimitSeconds) * time.Second)
	}
	details[0], details[3] = strconv.FormatInt(q.Weight, 10), strconv.FormatFloat(q.GPUHours, 'f', 1, 64)
	return details
}

// shown returns the resources with a quota and the GPUs, or with wide all. There is at least one.
func (q *Queue) shown(wide bool) []v1.ResourceName {
	quotas := []v1.ResourceList{q.Guaranteed, q.Limit}
	for _, flavor := range q.Flavors {
		quotas = append(quotas, flavor.Guaranteed, flavor.Limit)
	}
	withQuota, gpus := names(quotas...), config.DefaultGPUResources()
	shown := slices.DeleteFunc(names(append(quotas, q.Used, q.Pending)...), func(name v1.ResourceName) bool {
		return !wide && !gpus.Has(name) && !slices.Contains(withQuota, name)
	})
	if len(shown) == 0 {
		return []v1.ResourceName{v1.ResourcePods}
	}
	return shown
}

func quantity(list v1.ResourceList, name v1.ResourceName, absent string) string {
	if value, ok := list[name]; ok {
		return value.String()
	}
	return absent
}

// bar is as long as the largest of use, guarantee and limit. A resource with no quota has none.
func bar(usage Usage, name v1.ResourceName, width int) term.Cell {
	used, guaranteed, limit := amount.FromList(usage.Used)[name], amount.FromList(usage.Guaranteed)[name], amount.FromList(usage.Limit)[name]
	if guaranteed == 0 && limit == 0 {
		return nil
	}
	var cell term.Cell
	drawn := 0
	drawTo := func(value int64, style term.Style, glyph string) {
		if end := min(width, int(math.Ceil(float64(value)*float64(width)/float64(max(used, guaranteed, limit))))); end > drawn {
			cell, drawn = append(cell, term.Span{Style: style, Text: strings.Repeat(glyph, end-drawn)}), end
		}
	}
	drawTo(min(used, guaranteed), term.Green, "#")
	drawTo(used, term.Yellow, "+")
	drawTo(guaranteed, term.Green, "-")
	drawTo(limit, term.Faint, ".")
	return cell
}
