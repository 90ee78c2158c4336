package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
)

const (
	gpusPerNode = 8
	mostNodes   = 100_000
	// mostSeconds is about a century.
	mostSeconds = 3e9
)

// job is a row of a trace, and what became of it. Times are seconds on the trace's clock.
type job struct {
	id                      string
	submit, duration, limit int64
	gpus                    int
	scored                  bool

	start int64
	nodes []string
	// estimate is the first expected start that it was told, or 0.
	estimate int64
	// evicted is when it was, or 0.
	evicted int64
}

func (j *job) pods() int { return max(1, j.gpus/gpusPerNode) }

func (j *job) end() int64 { return cmp.Or(j.evicted, j.start+j.duration) }

// readTrace returns the jobs in the order of the file.
func readTrace(file io.Reader, nodes int) ([]*job, error) {
	rows, err := openTable(file, "id", "submit", "duration", "gpus")
	if err != nil {
		return nil, err
	}
	var jobs []*job
	lineOf := map[string]int{}
	for {
		r, err := rows.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if isTotal(r, jobs) {
			continue
		}
		j, err := readJob(r, nodes)
		if err == nil && lineOf[j.id] > 0 {
			err = fmt.Errorf("the id %q is on line %d too", j.id, lineOf[j.id])
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		jobs, lineOf[j.id] = append(jobs, j), r.line
	}
	if len(jobs) == 0 {
		return nil, errors.New("it has no jobs")
	}
	return jobs, nil
}

var totalLabel = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)

// isTotal knows a spreadsheet's row of sums, which could pass for one huge job.
func isTotal(r row, above []*job) bool {
	if !totalLabel.MatchString(r.cells["id"]) {
		return false
	}
	var sum int64
	for _, j := range above {
		sum += j.duration
	}
	duration, err := r.number("duration")
	return err == nil && duration == float64(sum)
}

func readJob(r row, nodes int) (*job, error) {
	var problem error
	whole := func(column, unit string) int64 {
		value, err := r.number(column)
		if errors.Is(err, errAmbiguous) {
			problem = cmp.Or(problem, fmt.Errorf("%s is %q, and %w", column, r.cells[column], err))
		} else if err != nil || value < 0 || value > mostSeconds || value != math.Trunc(value) {
			problem = cmp.Or(problem, fmt.Errorf("%s is %.40q, but must be a whole number of %s", column, r.cells[column], unit))
		}
		return int64(value)
	}
	j := &job{id: r.cells["id"], submit: whole("submit", "seconds"), duration: whole("duration", "seconds"), gpus: int(whole("gpus", "GPUs"))}
	if r.cells["limit"] != "" {
		j.limit = whole("limit", "seconds")
	}
	var err error
	j.scored, err = readScored(r)
	switch {
	case j.id == "":
		return nil, errors.New("it has no id")
	case problem != nil:
		return nil, problem
	case err != nil:
		return nil, fmt.Errorf("scored is %.40q, but must be 0 or 1", r.cells["scored"])
	case j.gpus == 0 || j.gpus > gpusPerNode && j.gpus%gpusPerNode != 0:
		return nil, fmt.Errorf("gpus is %d, but must be from 1 to %d, or a multiple of %[2]d", j.gpus, gpusPerNode)
	case j.pods() > nodes:
		return nil, fmt.Errorf("it needs %d nodes, and there are %d", j.pods(), nodes)
	}
	return j, nil
}

func readScored(r row) (bool, error) {
	if value, err := r.number("scored"); err == nil && (value == 0 || value == 1) {
		return value == 1, nil
	}
	return strconv.ParseBool(cmp.Or(r.cells["scored"], "1"))
}
