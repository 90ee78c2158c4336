package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
	content, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	rows := rowsOf(string(content))
	var header []string
	var jobs []*job
	lineOf := map[string]int{}
	for {
		fields, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		line, _ := rows.FieldPos(0)
		for i := range fields {
			fields[i] = strings.TrimSpace(fields[i])
		}
		switch {
		case strings.Join(fields, "") == "":
		case header == nil:
			header, err = readHeader(fields)
		default:
			var j *job
			if j, err = readRow(header, fields, nodes); err == nil && lineOf[j.id] > 0 {
				err = fmt.Errorf("the id %q is on line %d too", j.id, lineOf[j.id])
			} else if err == nil {
				jobs, lineOf[j.id] = append(jobs, j), line
			}
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	if len(jobs) == 0 {
		return nil, errors.New("it has no jobs")
	}
	return jobs, nil
}

// rowsOf splits all rows at what separates the first two names of columns. Spreadsheets differ in that.
func rowsOf(text string) *csv.Reader {
	rows := csv.NewReader(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)))
	if at := strings.IndexAny(text, ",;\t"); at >= 0 {
		rows.Comma = rune(text[at])
	}
	rows.FieldsPerRecord, rows.TrimLeadingSpace = -1, rows.Comma != '\t'
	return rows
}

func readHeader(fields []string) (header []string, err error) {
	for _, field := range fields {
		name := strings.ToLower(field)
		if name != "" && slices.Contains(header, name) {
			return nil, fmt.Errorf("the column %q comes twice", name)
		}
		header = append(header, name)
	}
	for _, name := range []string{"id", "submit", "duration", "gpus"} {
		if !slices.Contains(header, name) {
			return nil, fmt.Errorf("the first row must name the columns, with commas, semicolons or tabs between them, but %.80q has no %q", strings.Join(fields, ","), name)
		}
	}
	return header, nil
}

func readRow(header, fields []string, nodes int) (*job, error) {
	if len(fields) < len(header) || strings.Join(fields[len(header):], "") != "" {
		return nil, fmt.Errorf("it has %d fields, but there are %d columns", len(fields), len(header))
	}
	field := func(column string) string {
		if at := slices.Index(header, column); at >= 0 {
			return fields[at]
		}
		return ""
	}
	var problem error
	whole := func(column, otherwise, kind string) int64 {
		text := cmp.Or(field(column), otherwise)
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || value < 0 || value > mostSeconds || value != math.Trunc(value) {
			problem = cmp.Or(problem, fmt.Errorf("%s is %.40q, but must be a whole number of %s", column, text, kind))
		}
		return int64(value)
	}
	j := &job{id: field("id"), submit: whole("submit", "", "seconds"), duration: whole("duration", "", "seconds"),
		gpus: int(whole("gpus", "", "GPUs")), limit: whole("limit", "0", "seconds")}
	var err error
	j.scored, err = strconv.ParseBool(cmp.Or(field("scored"), "1"))
	switch {
	case j.id == "":
		return nil, errors.New("it has no id")
	case problem != nil:
		return nil, problem
	case err != nil:
		return nil, fmt.Errorf("scored is %.40q, but must be 0 or 1", field("scored"))
	case j.gpus == 0 || j.gpus > gpusPerNode && j.gpus%gpusPerNode != 0:
		return nil, fmt.Errorf("gpus is %d, but must be from 1 to %d, or a multiple of %[2]d", j.gpus, gpusPerNode)
	case j.pods() > nodes:
		return nil, fmt.Errorf("it needs %d nodes, and there are %d", j.pods(), nodes)
	}
	return j, nil
}
