package placement

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/policy/quota"
)

// Failure says why too few members fit.
type Failure struct {
	// Err is a plugin's error. Nothing else is set then.
	Err error
	// Fit is how many members found a node.
	Fit int

	// Member is the first that found none, and State its cycle's. Both may be nil.
	Member *Member
	State  fwk.CycleState
	// Refused has every member that was tried and found none.
	Refused []*Member
	// Refusal is a PreFilter's, for all nodes. Otherwise Reasons counts the Nodes by why they refused.
	Refusal string
	Nodes   int
	Reasons map[string]int
	// Hopeless counts the nodes where no eviction would help.
	Hopeless int
	// RefusedByExtenders have room, and pass every filter.
	RefusedByExtenders []*Node
	// Plugins are those that refused.
	Plugins sets.Set[string]
	// Hot names the nodes that passed all local filters but load.
	Hot []string
	// Overloaded means that a node had muster's taint.
	Overloaded bool

	// Shortfalls are the limits that closed nodes.
	Shortfalls []quota.Shortfall
	// OnlyQuota means that more nodes would not help.
	OnlyQuota bool
	// BeyondQueue means that the queue as a whole has no room, so no node was looked at.
	BeyondQueue bool

	// Held means that a node would have taken the member, but for room held for other work.
	Held bool
	// Topology lists the levels at which the gang had to stay inside one domain. Misfit, if not nil, is the set that found none.
	Topology string
	Misfit   *diagnosis.Misfit
	// Local means that alike work would fail alike.
	Local bool

	// steered are the choices for shared claims that may have caused it.
	steered []steering
	// domain is the one that it happened in, and short how many members of the part that failed found no node.
	domain string
	short  int
}

// closest returns the failure that came nearer, knowing all that might change either. f may be nil.
func (f *Failure) closest(other *Failure) *Failure {
	if f == nil || other.Err != nil {
		return other
	}
	if f.Err == nil && other.Fit > f.Fit {
		f, other = other, f
	}
	f.Plugins, f.Shortfalls, f.Hot = f.Plugins.Union(other.Plugins), append(f.Shortfalls, other.Shortfalls...), append(f.Hot, other.Hot...)
	f.Overloaded, f.Refused = f.Overloaded || other.Overloaded, append(f.Refused, other.Refused...)
	f.OnlyQuota, f.Held, f.Local = f.OnlyQuota && other.OnlyQuota, f.Held || other.Held, f.Local && other.Local
	return f
}

// and adds what might change a later member's failure. f may be nil.
func (f *Failure) and(later *Failure) *Failure {
	if f == nil {
		return later
	}
	f.Plugins, f.Refused, f.Local = f.Plugins.Union(later.Plugins), append(f.Refused, later.Refused...), f.Local && later.Local
	if len(f.steered) == 0 {
		f.steered = later.steered
	}
	return f
}

// refusals collects why nodes that passed the local filters were turned down.
type refusals struct {
	statuses map[*Node]*fwk.Status
	closed   int
	limits   []quota.Shortfall
	// charge is what the member would cost on the best node that is closed.
	charge amount.Amounts
}

func (r *refusals) byStatus(node *Node, status *fwk.Status) {
	if r.statuses == nil {
		r.statuses = map[*Node]*fwk.Status{}
	}
	r.statuses[node] = status
}

func (r *refusals) byQuota(short *quota.Shortfall, charge amount.Amounts) {
	if r.closed++; r.closed == 1 {
		r.charge = charge
	}
	r.noteLimit(short)
}

func (r *refusals) noteLimit(short *quota.Shortfall) {
	if !slices.Contains(r.limits, *short) {
		r.limits = append(r.limits, *short)
	}
}

// diagnose explains why the probed member found no node, with waiting more of its shape still to come.
func (p *pass) diagnose(probe *probe, ranking *ranking, refused *refusals, waiting int) *Failure {
	failure := &Failure{Member: probe.member, Refused: []*Member{probe.member}, State: probe.state, Nodes: len(p.scope), Reasons: map[string]int{},
		Plugins: probe.narrowedBy.Clone(), Local: !p.coupled && !probe.coupledFilters && !probe.hasVolumes && len(probe.extenders) == 0 && !p.sharesClaims,
		steered: p.steeringsOf(probe.member)}
	if probe.refusal != nil {
		failure.Refusal, failure.Hopeless, failure.Local = probe.refusal.Message(), len(p.scope), false
		if plugin := probe.refusal.Plugin(); plugin != "" {
			failure.Plugins.Insert(plugin)
		}
		return failure
	}
	note := func(status *fwk.Status, nodes int) {
		failure.Plugins.Insert(status.Plugin())
		if status.Code() == fwk.UnschedulableAndUnresolvable {
			failure.Hopeless += nodes
		}
		for _, reason := range status.Reasons() {
			failure.Reasons[reason] += nodes
		}
	}
	if left := len(p.scope) - len(ranking.scope); left > 0 {
		failure.Reasons[fmt.Sprintf("node(s) didn't satisfy plugin(s) %v", sets.List(probe.narrowedBy))] = left
		failure.Hopeless = left
	}
	counts := make([]int, len(ranking.table.refusals))
	var suitable []*Node
	for _, node := range ranking.scope {
		status := ranking.table.refusalAt(node)
		counts[ranking.table.at(node).refusal]++
		if status.Code() == fwk.UnschedulableAndUnresolvable {
			failure.Overloaded = failure.Overloaded || status.Plugin() == names.TaintToleration && slices.ContainsFunc(node.Info.Node().Spec.Taints,
				func(taint v1.Taint) bool { return taint.Key == v1alpha1.OverloadedTaint })
			continue
		}
		if p.Queue != nil {
			suitable = append(suitable, node)
		}
		if status != nil && probe.profile.Load != nil && status.Plugin() == probe.profile.Load.Name() {
			failure.Hot = append(failure.Hot, node.Name)
		}
		if status != nil && len(node.held) > 0 && !failure.Held {
			failure.Held = p.fitsWithoutHeld(probe, node)
		}
	}
	for index, nodes := range counts[1:] {
		if nodes > 0 {
			note(ranking.table.refusals[index+1], nodes)
		}
	}
	for node, status := range refused.statuses {
		note(status, 1)
		if status.Plugin() == framework.ExtenderName {
			failure.RefusedByExtenders = append(failure.RefusedByExtenders, node)
		}
		failure.Held = failure.Held || status == barredByHeldAntiAffinity || status == claimIsAwaited
	}
	if refused.closed > 0 {
		failure.Reasons["node(s) are closed by the queue's limit"] = refused.closed
	}
	p.diagnoseQuota(failure, probe.member, suitable, refused, min(waiting, max(1, p.Need-len(p.places))))
	return failure
}

// diagnoseQuota asks whether the queue would take count more members if there
// were any number of nodes like the suitable ones. Only then may an autoscaler be called.
func (p *pass) diagnoseQuota(failure *Failure, member *Member, suitable []*Node, refused *refusals, count int) {
	if len(suitable) == 0 {
		return
	}
	if !p.Queue.Flavored() {
		suitable = suitable[:1]
	}
	checkpoint, full, charge := p.Checkpoint(), &refusals{}, member.Charge
	if refused.charge != nil && len(member.sharedClaims()) == 0 {
		charge = refused.charge // a claim may get more than its least
	}
	defer p.Rollback(p.ctx, checkpoint)
	for _, node := range suitable {
		for count > 0 {
			if short := p.Queue.ShortOn(node.Labels(), charge); short != nil {
				full.noteLimit(short)
				break
			}
			p.charge(p.Queue, node, charge)
			count--
		}
	}
	failure.OnlyQuota = count > 0
	if failure.OnlyQuota {
		refused = full
	}
	// Asked is the use that the account would come to, until the pass has ended.
	failure.Shortfalls = refused.limits
	for i := range failure.Shortfalls {
		short := &failure.Shortfalls[i]
		short.Asked = short.Account.Used[short.Resource] + short.Asked*int64(max(1, count))
	}
}

// rebaseShortfalls makes Asked what the gang asks as a whole, once its trial charges are gone.
func (f *Failure) rebaseShortfalls() {
	for i := range f.Shortfalls {
		short := &f.Shortfalls[i]
		short.Asked -= short.Account.Used[short.Resource]
	}
}

func (p *pass) fitsWithoutHeld(probe *probe, node *Node) bool {
	defer p.Rollback(p.ctx, p.Checkpoint())
	info := clone(node.Info)
	for _, pod := range node.held {
		p.freeDevices(node, pod)
		report(p.ctx, info.RemovePod(klog.FromContext(p.ctx), pod.GetPod()))
	}
	_, status := p.grant(p.ctx, probe.member, node)
	return status == nil && probe.profile.Framework.RunFilterPlugins(p.ctx, probe.local, probe.pod, info).IsSuccess()
}
