// Package preflight says what installing muster would meet and do in a cluster. It changes nothing.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/gang"
)

// Level is how much a finding matters.
type Level string

// The levels.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	// Fail means that muster would not run, or would keep work from running.
	Fail Level = "fail"
)

// Report is the findings and the evictions.
type Report struct {
	Findings  []Finding  `json:"findings"`
	Evictions []Eviction `json:"evictions"`
}

// Finding is the result of one check.
type Finding struct {
	Topic string `json:"topic"`
	Level Level  `json:"level"`
	Text  string `json:"text"`
}

// Check uses up the snapshot. user is who the scheduler will run as.
func Check(ctx context.Context, clients snapshot.Clients, s *snapshot.Snapshot, user string) (*Report, error) {
	r := &Report{}
	if err := errors.Join(r.checkServer(clients), r.checkRights(ctx, clients, user)); err != nil {
		return nil, err
	}
	r.checkSchedulers(s)
	r.checkObjects(s)
	r.Evictions = foresee(s)
	if len(r.Evictions) == 0 {
		r.add(OK, "Evictions", "none at once")
	} else {
		r.add(Warn, "Evictions", "about %s at once, listed below. GPUPreemption's dryRun prevents them", term.Count(len(r.Evictions), "pod"))
	}
	return r, nil
}

func (r *Report) add(level Level, topic, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{Topic: topic, Level: level, Text: fmt.Sprintf(format, args...)})
}

// Err is not nil if a check failed.
func (r *Report) Err() error {
	if slices.ContainsFunc(r.Findings, func(finding Finding) bool { return finding.Level == Fail }) {
		return errors.New("the cluster is not ready for muster")
	}
	return nil
}

func (r *Report) checkSchedulers(s *snapshot.Snapshot) {
	pods := map[string]int{}
	for _, pod := range s.Pods {
		if !snapshot.Finished(pod) {
			pods[pod.Spec.SchedulerName]++
		}
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		names = append(names, fmt.Sprintf("%s (%s)", name, term.Count(pods[name], "pod")))
	}
	if len(names) > 1 {
		r.add(Warn, "Schedulers", "pods name %s. muster places those of its profiles; the others are charged and can be evicted, but obey no limit", term.List(names))
	} else if len(names) == 1 {
		r.add(OK, "Schedulers", "all pods name %s", names[0])
	}
}

func (r *Report) checkObjects(s *snapshot.Snapshot) {
	type remark struct {
		level Level
		text  string
	}
	subjects := map[remark][]string{}
	counts := map[*dialect.Kind]int{}
	for _, object := range s.Declared {
		counts[object.Kind]++
		name := object.Kind.Kind + " " + klog.KObj(object).String()
		note := func(level Level, text string) {
			subjects[remark{level, text}] = append(subjects[remark{level, text}], name)
		}
		for _, field := range object.Ignored {
			note(Warn, "muster ignores "+field)
		}
		if object.Queue != nil {
			for asked, limit := range object.Queue.Uncountable {
				note(Warn, fmt.Sprintf("would start nothing that asks for %s: muster cannot count %s", asked, limit))
			}
		}
		if object.Group != nil {
			if object.Group.Problem != "" && !object.Finished {
				note(Fail, "would never start: "+object.Group.Problem)
			}
		} else if queue := s.Ledger.Quotas.Queue(object.Queue.Name); queue.Origin != object.Queue.Origin {
			note(Warn, "is ignored, because another object declares the same queue")
		} else if queue.Problem != nil {
			note(Warn, "would start nothing: "+queue.Problem.Message)
		}
	}
	for workload := range s.Ledger.Workloads() {
		if slices.ContainsFunc(workload.At(gang.Gated), func(pod *ledger.Pod) bool { return dialect.HasVolcanoQueueGate(pod.Object) }) {
			key := remark{Warn, "would keep the scheduling gate " + dialect.VolcanoQueueGate + ", unless muster may patch pods: see the chart's volcano.removeQueueGate"}
			subjects[key] = append(subjects[key], workload.String())
		}
		waiter, problem := s.Waiter(workload), workload.Tally.Problem
		if waiter == nil || workload.Group != nil && workload.Group.Problem != "" {
			continue
		}
		if warning := s.Ledger.Network.Warning(workload); warning != "" && s.Sees(snapshot.HyperNodes) {
			key := remark{Warn, "has a topology that is in doubt: " + warning}
			subjects[key] = append(subjects[key], workload.String())
		}
		if problem == "" {
			problem = waiter.Refusal
		}
		if key := (remark{Warn, "would wait: " + problem}); problem != "" {
			subjects[key] = append(subjects[key], workload.String())
		}
	}
	for _, kind := range dialect.Kinds {
		if counts[kind] > 0 {
			r.add(OK, "Objects", "muster reads %s of %s", term.Count(counts[kind], kind.Kind), kind.Resource.Group)
		}
	}
	if len(s.HyperNodes) > 0 {
		r.add(OK, "Objects", "muster reads %s of %s", term.Count(len(s.HyperNodes), dialect.HyperNodes.Kind), dialect.HyperNodes.Resource.Group)
	}
	if problem := s.Ledger.Network.Problem(); problem != "" {
		r.add(Warn, "Objects", "%s", problem)
	}
	for queue := range s.Ledger.Quotas.Queues() {
		if queue.Implied {
			r.add(Warn, "Objects", "Volcano's Queue %s does not exist. muster does without it, but Volcano's webhook refuses Jobs in it: set the chart's volcano.createQueues", queue.Name)
		}
	}
	start := len(r.Findings)
	for remark, names := range subjects {
		slices.Sort(names)
		r.add(remark.level, "Objects", "%s: %s", term.List(names), remark.text)
	}
	slices.SortFunc(r.Findings[start:], func(a, b Finding) int { return cmp.Or(cmp.Compare(a.Level, b.Level), cmp.Compare(a.Text, b.Text)) })
}

// Print implements term.Report.
func (r *Report) Print(p *term.Printer) {
	marks := map[Level]term.Span{OK: {Style: term.Green, Text: "ok    "}, Warn: {Style: term.Yellow, Text: "WARN  "}, Fail: {Style: term.Red, Text: "FAIL  "}}
	for _, finding := range r.Findings {
		p.Paragraph(term.Plain, finding.Text, marks[finding.Level], term.Span{Style: term.Bold, Text: fmt.Sprintf("%-12s", finding.Topic)})
	}
	if len(r.Evictions) == 0 {
		return
	}
	table := term.NewTable("POD", "NODE", "RULE", "FOR")
	for _, eviction := range r.Evictions {
		table.Add(term.Text(eviction.Pod), term.Text(eviction.Node), term.Text(eviction.Rule), term.Text(eviction.For))
	}
	p.Line()
	p.Table(table)
	p.Line()
	p.Paragraph(term.Faint, "This counts requests, devices, selectors, taints and quota. `muster-sandbox --from` runs the real scheduler on a dump.")
}
