package jobs

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cli/why"
)

// Print implements term.Report.
func (r *Report) Print(p *term.Printer) {
	if len(r.Items) == 0 {
		p.Paragraph(term.Plain, r.filter.describeNothing())
		return
	}
	r.PrintTable(p)
	snapshot.PrintHidden(p, r.Hidden)
}

func (f Filter) describeNothing() string {
	text := "No gang or GPU pod runs or waits"
	if f.Labels != nil && !f.Labels.Empty() {
		text += " with those labels"
	}
	if f.Queue != "" {
		text += " in queue " + f.Queue
	}
	if f.Namespace != "" {
		return fmt.Sprintf("%s in namespace %s. -A shows all namespaces.", text, f.Namespace)
	}
	return text + "."
}

// PrintTable writes only the rows.
func (r *Report) PrintTable(p *term.Printer) {
	table := term.NewTable("NAMESPACE", "JOB", "QUEUE", "USER", "PRIORITY", "PODS", "GPUS", "PLACE", "TIME", "LEFT", "STARTS", "STATUS")
	for _, job := range r.Items {
		var namespace, priority, pods, place, starts string
		if r.filter.Namespace == "" {
			namespace = job.Namespace
		}
		if p.Wide {
			priority, pods = strconv.Itoa(int(job.Priority)), fmt.Sprint(job.Bound, "/", job.Bound+job.Waiting)
		}
		if job.Place > 0 {
			place = strconv.Itoa(job.Place)
		}
		if !job.ExpectedStart.IsZero() {
			starts = term.Until(r.now, job.ExpectedStart)
		}
		table.Add(term.Text(namespace), term.Text(job.Kind+"/"+job.Name), term.Text(cmp.Or(job.Queue, "-")), term.Text(job.User), term.Text(priority), term.Text(pods),
			term.Text(job.describeGPUs()), term.Text(place), term.Text(job.describeTime(r.now)), job.timeLeft(r.now), term.Text(starts), job.status())
	}
	p.Table(table)
}

func (j *Job) describeGPUs() string {
	if j.GPUs > 0 && j.WaitingGPUs > 0 {
		return term.Number(j.GPUs) + "+" + term.Number(j.WaitingGPUs)
	}
	return term.Number(j.GPUs + j.WaitingGPUs)
}

// describeTime is how long it has run, or else waited.
func (j *Job) describeTime(now time.Time) string {
	if since := cmp.Or(j.Started, j.WaitingSince); !since.IsZero() {
		return term.Age(now, since)
	}
	return "-"
}

func (j *Job) timeLeft(now time.Time) term.Cell {
	switch {
	case j.Ends.After(now):
		return term.Text(term.Age(j.Ends, now))
	case !j.Ends.IsZero():
		return term.Styled(term.Red, "overrun")
	case j.Bound == 0 && j.TimeLimitSeconds > 0:
		return term.Text(duration.HumanDuration(time.Duration(j.TimeLimitSeconds) * time.Second))
	default:
		return nil
	}
}

func (j *Job) status() term.Cell {
	if j.Cause == "" {
		return term.Styled(term.Green, j.Status())
	}
	return term.Styled(term.Yellow, j.Status())
}

// Status says in a few words whether it runs, or why not.
func (j *Job) Status() string {
	text := j.Cause.Summary()
	switch {
	case j.Cause == "":
		return "running"
	case j.State == why.Placed:
		text = fmt.Sprintf("running; for %d more, %s", j.Waiting, text)
	case j.Bound > 0:
		text = "below its minimum; " + text
	}
	if j.ReservedNodes > 0 {
		text += "; reserves " + term.Count(j.ReservedNodes, "node")
	}
	if j.First {
		text += "; bumped"
	}
	return text
}

// Rows implements term.Sheet.
func (r *Report) Rows() [][]string {
	rows := [][]string{{"namespace", "kind", "name", "queue", "user", "priority", "state", "cause", "place", "gpus", "waiting_gpus", "waiting_since", "started", "ends", "expected_start"}}
	for _, job := range r.Items {
		rows = append(rows, []string{job.Namespace, job.Kind, job.Name, job.Queue, job.User, strconv.Itoa(int(job.Priority)), string(job.State), string(job.Cause),
			strconv.Itoa(job.Place), term.Number(job.GPUs), term.Number(job.WaitingGPUs),
			term.Timestamp(job.WaitingSince), term.Timestamp(job.Started), term.Timestamp(job.Ends), term.Timestamp(job.ExpectedStart)})
	}
	return rows
}
