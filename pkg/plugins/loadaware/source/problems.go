package source

import (
	"fmt"
	"slices"
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/policy/load"
)

// problem is a kind of bad input, and a value of the metric's label.
type problem string

const (
	failed        problem = "failed"
	empty         problem = "empty"
	unmatched     problem = "unmatched"
	duplicate     problem = "duplicate"
	invalid       problem = "invalid"
	stale         problem = "stale"
	missing       problem = "missing"
	badAnnotation problem = "bad_annotation"

	maxExamples = 10
)

var messages = map[problem]string{
	failed:        "Load cannot be read; once the last readings are stale, load filters and scores nothing",
	empty:         "The load source returned no series",
	unmatched:     "Ignoring load series that match no single node by name or address",
	duplicate:     "Ignoring the load of nodes that have several series",
	invalid:       "Ignoring load that is not a number, or far outside the node's capacity",
	stale:         "Ignoring load whose timestamp is more than maxAge from now",
	missing:       "Nodes have no load reading, so load does not filter them",
	badAnnotation: "Ignoring invalid load limits in nodes' annotations",
}

// The label profile names the first of the profiles that share a poller.
var (
	sourceUp = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_load_source_up", Help: "Whether the last poll of the load source succeeded.",
	}, []string{"profile"})
	nodesRead = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_load_nodes_read", Help: "Nodes that have a current load reading.",
	}, []string{"profile"})
	oldestReading = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_load_oldest_reading_seconds", Help: "Age of the oldest load reading, stale ones included, as of the last poll.",
	}, []string{"profile"})
	problemCount = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_load_problems", Help: "Queries, series or nodes that have a problem now.",
	}, []string{"profile", "problem"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(sourceUp, nodesRead, oldestReading, problemCount) })
)

// problems holds a detail for each subject (a resource, series or node) of each problem.
type problems map[problem]map[string]string

func (p problems) add(kind problem, subject, detail string) {
	if p[kind] == nil {
		p[kind] = map[string]string{}
	}
	p[kind][subject] = detail
}

// report sets the metrics, and logs only the subjects that are new since before.
func (p problems) report(logger klog.Logger, profile string, before problems) {
	for kind, message := range messages {
		problemCount.WithLabelValues(profile, string(kind)).Set(float64(len(p[kind])))
		var fresh []string
		for subject, detail := range p[kind] {
			if _, known := before[kind][subject]; known {
				continue
			}
			if detail != "" {
				subject += ": " + detail
			}
			fresh = append(fresh, fmt.Sprintf("%.500s", subject))
		}
		if len(fresh) > 0 {
			slices.Sort(fresh)
			logger.Info(message, "count", len(fresh), "examples", fresh[:min(len(fresh), maxExamples)])
		}
	}
	if len(p[failed]) > 0 {
		sourceUp.WithLabelValues(profile).Set(0)
		return
	}
	sourceUp.WithLabelValues(profile).Set(1)
	if len(before[failed]) > 0 {
		logger.Info("Load can be read again")
	}
}

// explains reports whether another problem already says why the node has no reading.
func (p problems) explains(resource load.Resource, node string) bool {
	has := func(kind problem, subject string) bool {
		_, ok := p[kind][subject]
		return ok
	}
	name := string(resource.Name())
	return has(failed, name) || has(empty, name) || has(duplicate, node) || has(invalid, node)
}
