package placement

import (
	"slices"
	"unique"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/pkg/cluster/dra"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/packing"
)

// noOutlook stands for a node's devices where neither the cluster nor the pod has any.
var noOutlook = &dra.Outlook{Key: unique.Make("")}

// planDevices tells the plugins that muster finds the probed member's devices.
func (c *Cluster) planDevices(p *probe) {
	p.outlooks = &c.outlooks
	p.state.Write(hooks.DevicesKey, &hooks.Devices{
		On:      func(node string) []packing.Devices { return p.outlookOn(c.byName[node]).Devices },
		Prefers: p.member.claims != nil && slices.ContainsFunc(p.member.claims.own, (*dra.Spec).HasAlternatives)})
}

// lookAt notes what the nodes' own devices say of a member, because plugins then read that from many goroutines.
func (c *Cluster) lookAt(nodes []*Node, member *Member) {
	if !member.Profile.PlansDevices || member.claims == nil && !c.devices.HasHosts() {
		c.outlooks = c.outlooks[:0]
		return
	}
	c.outlooks = slices.Grow(c.outlooks[:0], len(c.nodes))[:len(c.nodes)]
	for _, node := range nodes {
		c.outlooks[node.index] = c.outlookOf(member, node)
	}
}

func (c *Cluster) outlookOf(member *Member, node *Node) *dra.Outlook {
	specs, key := member.claims.on(node)
	return c.devices.Outlook(node.Name, key, specs)
}

// outlookOn is for a node of the last lookAt.
func (p *probe) outlookOn(node *Node) *dra.Outlook {
	if p.outlooks == nil || node == nil || len(*p.outlooks) == 0 || (*p.outlooks)[node.index] == nil {
		return noOutlook
	}
	return (*p.outlooks)[node.index]
}

// withDevices adds what a node's own devices lack to the local filters' status. The reason that evictions cannot change wins, and load never does.
func (p *probe) withDevices(status *fwk.Status, node *Node) *fwk.Status {
	switch outlook := p.outlookOn(node); {
	case outlook.Lacks == "" || status.IsError() || status.Code() == fwk.UnschedulableAndUnresolvable:
		return status
	case outlook.Hopeless:
		return deviceRefusal(fwk.UnschedulableAndUnresolvable, outlook.Lacks)
	case status.IsSuccess() || slices.Contains(p.profile.LoadFilterNames(), status.Plugin()):
		return deviceRefusal(fwk.Unschedulable, outlook.Lacks)
	default:
		return status
	}
}

// passedOver is the score that a node loses for the preferred alternatives that it cannot meet.
func (p *probe) passedOver(node *Node) int64 {
	if count := p.outlookOn(node).PassedOver; count > 0 {
		return int64(count) * fwk.MaxScore * max(1, p.profile.weights[names.DynamicResources])
	}
	return 0
}
