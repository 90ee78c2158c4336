package main

import (
	"bytes"
	"encoding/csv"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func write(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// The gang reserves both nodes after 10 minutes. Of the two jobs that come then, only the short one ends in time.
const backfilling = `id,submit,duration,gpus,limit
first,0,5000,8,7200
gang,10,1000,16,3600
long,1000,100,1,86400
short,1100,100,1,600
`

func TestReplay(t *testing.T) {
	const noReservations = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{schedulerName: other, pluginConfig: [{name: Coscheduling, args: {reserveAfter: 0s}}]}]`
	for name, test := range map[string]struct {
		options
		starts []string
		report string
	}{
		"defaults":        {options{}, []string{"0", "5000", "6000", "1100"}, "all 4 0.69 0.00 1.39 1.39"},
		"no limits":       {options{noLimits: true}, []string{"0", "5000", "1211", "1211"}, "16 or 24 GPUs 1 1.39"},
		"a configuration": {options{config: write(t, noReservations)}, []string{"0", "5000", "1000", "1100"}, "the median job started 0.61 hours early"},
	} {
		t.Run(name, func(t *testing.T) {
			test.trace, test.nodes, test.out = write(t, backfilling), 2, write(t, "")
			var report bytes.Buffer
			require.NoError(t, run(t, test.options, &report, io.Discard))
			assert.Contains(t, strings.Join(strings.Fields(report.String()), " "), test.report)
			schedule, err := os.ReadFile(test.out)
			require.NoError(t, err)
			rows, err := csv.NewReader(bytes.NewReader(schedule)).ReadAll()
			require.NoError(t, err)
			var starts []string
			for _, row := range rows[1:] {
				starts = append(starts, row[1])
			}
			assert.Equal(t, test.starts, starts)
			assert.Equal(t, []string{"gang", "5000", "node-0 node-1"}, rows[2])
		})
	}
}

func TestATraceMayBeSavedByASpreadsheet(t *testing.T) {
	clean, err := readTrace(strings.NewReader("id,submit,duration,gpus\na,1,2,4\n"), 1)
	require.NoError(t, err)
	saved, err := readTrace(strings.NewReader("\ufeffGPUs, ID ,Submit,Duration,Limit,note\r\n\r\n4.0,\"a\",1,2,,any\r\n,,,,,\r\n"), 1)
	require.NoError(t, err)
	assert.Equal(t, clean, saved)
}

func TestSeparatorsAndLineEndsMakeNoDifference(t *testing.T) {
	const trace = "id,limit,submit,duration,gpus\na,,0,1,1\nb,5,1,2,8\n"
	clean, err := readTrace(strings.NewReader(trace), 2)
	require.NoError(t, err)
	for _, change := range [][2]string{{",", ";"}, {",", "\t"}, {"\n", "\r"}} {
		saved, err := readTrace(strings.NewReader(strings.ReplaceAll(trace, change[0], change[1])), 2)
		require.NoError(t, err, "%q", change)
		assert.Equal(t, clean, saved, "%q", change)
	}
}

func TestASpreadsheetsLayoutAndNumbersMakeNoDifference(t *testing.T) {
	const trace = "id,submit,duration,gpus,scored\na,0,7000,8,1\nb,1500,60,8,0\n"
	want := []*job{{id: "a", duration: 7000, gpus: 8, scored: true}, {id: "b", submit: 1500, duration: 60, gpus: 8}}
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("#TYPE Job\r\n" + trace)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"a title":              "Jobs; the \"busy\" week,,,,\n,,,,\n" + trace,
		"comments":             "# Exported: Monday\n# Source: sacct\n" + trace,
		"Excel's sep line":     "sep=;\n" + strings.ReplaceAll(trace, ",", ";"),
		"UTF-16":               powerShell,
		"a row of sums":        trace + "Total,1500,7060,16,1\n",
		"decimal points":       "id,submit,duration,gpus,scored\na,0.0,7000.000,8.000,1.0\nb,1.5E+03,60.000,8.0,0.0\n",
		"decimal commas":       "id;submit;duration;gpus;scored\na;0,0;7000,00;8,0;1,0\nb;1500,000;60;8;0,0\n",
		"thousands and commas": "id,submit,duration,gpus,scored\na,0,\"7,000\",8,TRUE\nb,\"1,500.00\",60,8,FALSE\n",
		"thousands and spaces": "id;submit;duration;gpus;scored\na;0;7\u00a0000;8;1\nb;1 500,00;60;8;0\n",
	} {
		jobs, err := readTrace(strings.NewReader(text), 2)
		require.NoError(t, err, name)
		assert.Equal(t, want, jobs, name)
	}
	jobs, err := readTrace(strings.NewReader(trace+"total,0,5,1,1\n"), 2)
	require.NoError(t, err)
	assert.Len(t, jobs, 3, "a job may have that name")
}

func TestANumberThatMayMeanTwoThingsIsRefused(t *testing.T) {
	for _, number := range []string{"7.000", "7,000"} {
		_, err := readTrace(strings.NewReader("A title\nid;submit;duration;gpus\na;0;"+number+";1\n"), 1)
		assert.ErrorContains(t, err, `line 3: duration is "`+number+`", and its mark may stand for thousands or for decimals`)
	}
}

func TestAMalformedRowIsNamedByItsLine(t *testing.T) {
	for row, want := range map[string]string{
		"b,soon,1,1": `line 3: submit is "soon"`, "b,0,-1,1": `line 3: duration is "-1"`, "b,0,1,12": "line 3: gpus is 12", "b,0,1,NaN": `line 3: gpus is "NaN"`,
		"b,0,1,24": "line 3: it needs 3 nodes", "b,0,1": "line 3: it has 3 fields", "a,0,1,1": "is on line 2 too", `b",0,1,1`: "line 3",
	} {
		_, err := readTrace(strings.NewReader("id,submit,duration,gpus\na,0,1,1\n"+row), 2)
		assert.ErrorContains(t, err, want, row)
	}
	_, err := readTrace(strings.NewReader("id submit duration gpus\n"), 2)
	assert.ErrorContains(t, err, "with commas, semicolons or tabs between them")
	_, err = readTrace(strings.NewReader("A title\nid;submit;gpus\n"), 2)
	assert.ErrorContains(t, err, `line 2: a row must name the columns, with commas, semicolons or tabs between them, but "id;submit;gpus" has no "duration"`)
}

func TestTheScheduleOverwritesNoInput(t *testing.T) {
	trace := write(t, backfilling)
	_, err := prepare(options{trace: trace, out: trace, nodes: 2}, io.Discard)
	assert.ErrorContains(t, err, "would overwrite")
}
