package placement

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// askExtenders keeps, in order, the nodes that the extenders accept. Each gets
// them in one call, since some allocate a device in every call. They are not
// asked about a node whose pods are gone only in the trial, for they still see those.
func (p *probe) askExtenders(nodes []*Node, refused *refusals) ([]*Node, error) {
	for _, extender := range p.extenders {
		asked := slices.DeleteFunc(slices.Clone(nodes), func(node *Node) bool { return node.vacated })
		if len(asked) == 0 {
			break
		}
		kept, failed, hopeless, err := extender.Filter(p.pod, infos(asked))
		if err != nil && extender.IsIgnorable() {
			continue
		} else if err != nil {
			return nil, err
		}
		keep := map[string]bool{}
		for _, info := range kept {
			keep[info.Node().Name] = true
		}
		nodes = slices.DeleteFunc(nodes, func(node *Node) bool {
			if keep[node.Name] || node.vacated {
				return false
			}
			reason := cmp.Or(hopeless[node.Name], failed[node.Name], "node(s) were refused by an extender")
			refused.byStatus(node, fwk.NewStatus(fwk.Unschedulable, reason).WithPlugin(framework.ExtenderName))
			return true
		})
	}
	return nodes, nil
}

// extenderScores adds up the extenders' weighted scores by node. As in kube-scheduler, one that cannot score is passed over.
func (p *probe) extenderScores(nodes []fwk.NodeInfo) map[string]int64 {
	scores := map[string]int64{}
	for _, extender := range p.extenders {
		if priorities, weight, err := extender.Prioritize(p.pod, nodes); err == nil {
			for _, priority := range *priorities {
				scores[priority.Host] += priority.Score * weight * (fwk.MaxScore / extenderv1.MaxExtenderPriority)
			}
		}
	}
	return scores
}

// DropRefusedByExtenders takes out the nodes that are refused by an extender with no say in preemption.
// Its answer now is all that is known of it, and a victim there might go for nothing.
func (s *FitCheck) DropRefusedByExtenders() (err error) {
	filtering := *s.probe
	filtering.extenders = slices.DeleteFunc(slices.Clone(filtering.extenders), fwk.Extender.SupportsPreemption)
	s.Nodes, err = filtering.askExtenders(s.Nodes, &refusals{})
	return err
}

// HasPreemptionExtenders reports whether some extender wants a say in the member's preemption.
func (s *FitCheck) HasPreemptionExtenders() bool {
	return slices.ContainsFunc(s.probe.extenders, fwk.Extender.SupportsPreemption)
}

// AskExtenders shows the extenders the pods that would go from each node. It
// returns the nodes that they agree to, each with the victims that they want there.
func (s *FitCheck) AskExtenders(victims map[string][]*v1.Pod) (map[string][]*v1.Pod, error) {
	proposal := make(map[string]*extenderv1.Victims, len(victims))
	for node, pods := range victims {
		proposal[node] = &extenderv1.Victims{Pods: pods}
	}
	for _, extender := range s.probe.extenders {
		if len(proposal) == 0 || !extender.SupportsPreemption() {
			continue
		}
		amended, err := extender.ProcessPreemption(s.probe.pod, proposal, s.cluster.snapshot.NodeInfos())
		if err == nil {
			proposal = amended
		} else if !extender.IsIgnorable() {
			return nil, err
		}
	}
	agreed := make(map[string][]*v1.Pod, len(proposal))
	for node, wanted := range proposal {
		if wanted != nil {
			agreed[node] = wanted.Pods
		}
	}
	return agreed, nil
}
