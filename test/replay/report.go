package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"muster.dev/muster/pkg/cli/term"
)

const hour = 3600

// writeSchedule writes ids as the trace has them, so that the two files can be joined.
func writeSchedule(name string, jobs []*job) error {
	rows := [][]string{{"id", "start", "nodes"}}
	for _, j := range jobs {
		rows = append(rows, []string{j.id, strconv.FormatInt(j.start, 10), strings.Join(slices.Sorted(slices.Values(j.nodes)), " ")})
	}
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(csv.NewWriter(file).WriteAll(rows), file.Close())
}

// report prints the waits and the estimates of the scored jobs, and the use of GPUs by all.
func report(out io.Writer, jobs []*job, nodes int) error {
	p := term.New(out)
	table := term.NewTable("HOURS WAITED", "JOBS", "MEAN", "MEDIAN", "95TH PERCENTILE", "WORST")
	for _, class := range []struct {
		name        string
		least, most int
	}{{"all", 1, math.MaxInt}, {"1 GPU", 1, 1}, {"2 to 7 GPUs", 2, 7}, {"8 GPUs", 8, 8}, {"16 or 24 GPUs", 16, 24}, {"32 GPUs or more", 32, math.MaxInt}} {
		waits := hoursOf(jobs, func(j *job) (int64, bool) { return j.start - j.submit, class.least <= j.gpus && j.gpus <= class.most })
		if len(waits) == 0 {
			continue
		}
		cells := []term.Cell{term.Text(class.name), term.Text(strconv.Itoa(len(waits)))}
		for _, hours := range []float64{waits.mean(), waits.percentile(50), waits.percentile(95), waits.percentile(100)} {
			cells = append(cells, term.Text(fmt.Sprintf("%.2f", hours)))
		}
		table.Add(cells...)
	}
	p.Table(table)
	p.Line()
	if use, known := gpuUse(jobs, nodes); known {
		p.Paragraph(term.Plain, fmt.Sprintf("GPUs were %.1f %% in use from the first submission to the last.", 100*use))
	}
	if evicted := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.evicted == 0 }); len(evicted) > 0 {
		p.Paragraph(term.Plain, fmt.Sprintf("Evicted past their time limit: %s. They count as ended.", term.Count(len(evicted), "job")))
	}
	if early := hoursOf(jobs, func(j *job) (int64, bool) { return j.estimate - j.start, j.estimate > 0 }); len(early) > 0 {
		late, _ := slices.BinarySearch(early, -1.0/60)
		p.Paragraph(term.Plain, fmt.Sprintf("An expected start was told to %s. Against the first one told, the median job started %.2f hours early. "+
			"%.1f %% started over a minute late, the worst by %.2f hours.",
			term.Count(len(early), "job"), early.percentile(50), 100*float64(late)/float64(len(early)), max(0, -early[0])))
	}
	return p.Err()
}

// sample is sorted.
type sample []float64

func hoursOf(jobs []*job, seconds func(*job) (int64, bool)) (hours sample) {
	for _, j := range jobs {
		if value, counts := seconds(j); counts && j.scored {
			hours = append(hours, float64(value)/hour)
		}
	}
	slices.Sort(hours)
	return hours
}

func (s sample) mean() (mean float64) {
	for _, value := range s {
		mean += value / float64(len(s))
	}
	return mean
}

func (s sample) percentile(percent int) float64 { return s[(len(s)*percent+99)/100-1] }

// gpuUse is false if all jobs came at once.
func gpuUse(jobs []*job, nodes int) (share float64, known bool) {
	bySubmit := func(a, b *job) int { return cmp.Compare(a.submit, b.submit) }
	first, last := slices.MinFunc(jobs, bySubmit).submit, slices.MaxFunc(jobs, bySubmit).submit
	var used float64
	for _, j := range jobs {
		used += float64(j.gpus) * float64(max(0, min(last, j.end())-j.start))
	}
	return used / float64(nodes*gpusPerNode) / float64(last-first), last > first
}
