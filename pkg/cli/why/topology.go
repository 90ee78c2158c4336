package why

import (
	"strings"

	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/topology"
)

func addMisfit(a *Answer, misfit *diagnosis.Misfit) {
	a.block(Topology, "Topology", "%s", misfit)
	if misfit.Unknown {
		a.remedy("%s on the nodes, or another level", topology.Describe(misfit.Level))
		return
	}
	a.remedy("room for %s in %s", term.Count(max(1, misfit.Need-misfit.Fit), "more member"), misfit.Closest)
	if more := misfit.Segments - misfit.SegmentsFit - 1; more > 0 {
		a.remedy("room for %s after that", term.Count(more, "more segment"))
	}
}

// describeDomain says where a new node must be, such as " with block=a and rack=b". It is empty if anywhere will do.
func describeDomain(rule *topology.Rule, path string) string {
	values := strings.Split(path, "/")
	if len(rule.Path) == 0 || len(values) != len(rule.Path) {
		return ""
	} else if topology.Levels(rule.Path[0]).OfHyperNodes() {
		return " in the HyperNode " + values[len(values)-1]
	}
	for i, key := range rule.Path {
		values[i] = key + "=" + values[i]
	}
	return " with " + strings.Join(values, " and ")
}
