package placement

import (
	"context"
	"errors"
	"slices"

	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"muster.dev/muster/pkg/cluster/hold"
	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
)

// trial is a stack of changes that will all be undone. They are made to copies
// of the nodes. Plugins that look across nodes read only the snapshot, so for
// them, and only then, the changes are mirrored there.
type trial struct {
	steps  []step
	claims map[*ledger.Claim]claimChange
	// mirroring is on from step mirroredAt. The steps before it were mirrored late.
	mirroring  bool
	mirroredAt int
}

// step is one change: to a node, or whatever undo takes back.
type step struct {
	node   *Node
	before Node
	pod    fwk.PodInfo
	added  bool
	// inSnapshot is false for held room, which the snapshot never has.
	inSnapshot bool
	undo       func()
}

// Checkpoint is a point to roll back to.
type Checkpoint int

// Checkpoint returns the present state of the trial.
func (c *Cluster) Checkpoint() Checkpoint { return Checkpoint(len(c.trial.steps)) }

// Rollback undoes every change since the checkpoint.
func (c *Cluster) Rollback(ctx context.Context, checkpoint Checkpoint) {
	t := &c.trial
	if t.mirroring && int(checkpoint) <= t.mirroredAt {
		t.mirroring = false
		report(ctx, c.snapshot.EndMutations())
	}
	for _, step := range slices.Backward(t.steps[checkpoint:]) {
		if step.undo != nil {
			step.undo()
			continue
		}
		*step.node = step.before
		c.noteChange(step.node)
		if t.mirroring {
			report(ctx, c.reflect(ctx, step, !step.added))
		}
	}
	t.steps = slices.Delete(t.steps, int(checkpoint), len(t.steps))
}

// Evict takes a pod, or the room held for one, off its node until a Rollback.
func (c *Cluster) Evict(ctx context.Context, node *Node, pod fwk.PodInfo) {
	c.freeDevices(node, pod)
	change := step{node: node, before: *node, pod: pod, inSnapshot: !slices.Contains(node.held, pod)}
	node.Info = clone(node.Info)
	report(ctx, node.Info.RemovePod(klog.FromContext(ctx), pod.GetPod()))
	if change.inSnapshot {
		node.vacated = true
	} else {
		node.held = without(node.held, pod)
	}
	c.push(ctx, change)
}

// Lift sets a hold, which may be nil, aside until a Rollback.
func (c *Cluster) Lift(ctx context.Context, held *hold.Hold) {
	if held == nil {
		return
	}
	for _, spot := range held.Spots {
		if node := c.byName[spot.Node]; node != nil && node.Holds(spot.Info) {
			c.Evict(ctx, node, spot.Info)
		}
		c.Refund(spot.Charge)
	}
}

// Refund takes a charge, which may be nil, off its queue until a Rollback.
func (c *Cluster) Refund(charge *quota.Charge) {
	if charge != nil && c.quotas.Remove(charge) {
		c.onRollback(func() { c.quotas.Add(charge) })
	}
}

func (c *Cluster) add(ctx context.Context, node *Node, pod *framework.PodInfo) {
	change := step{node: node, before: *node, pod: pod, added: true, inSnapshot: true}
	node.Info = clone(node.Info)
	node.Info.AddPodInfo(pod)
	c.push(ctx, change)
}

// charge is for limits only, so it leaves out the cover.
func (c *Cluster) charge(queue *quota.Queue, node *Node, amounts amount.Amounts) {
	if queue != nil {
		charge := &quota.Charge{Queue: queue.Name, User: queue.User, NodeLabels: node.Labels(), Amounts: amounts}
		c.quotas.Add(charge)
		c.onRollback(func() { c.quotas.Remove(charge) })
	}
}

func (c *Cluster) onRollback(undo func()) {
	c.trial.steps = append(c.trial.steps, step{undo: undo})
}

func (c *Cluster) push(ctx context.Context, change step) {
	c.touch(change.node)
	c.trial.steps = append(c.trial.steps, change)
	if c.trial.mirroring {
		report(ctx, c.reflect(ctx, change, change.added))
	}
}

// mirror brings the snapshot up to date with the trial, and reports whether that changed it.
func (c *Cluster) mirror(ctx context.Context) bool {
	t := &c.trial
	first := slices.IndexFunc(t.steps, func(change step) bool { return change.inSnapshot })
	if t.mirroring || first < 0 {
		return false
	}
	err := c.snapshot.StartMutations()
	if err == nil {
		t.mirroring, t.mirroredAt = true, first
		for _, change := range t.steps[first:] {
			err = errors.Join(err, c.reflect(ctx, change, change.added))
		}
	}
	report(ctx, err)
	return true
}

func (c *Cluster) reflect(ctx context.Context, change step, present bool) error {
	switch {
	case !change.inSnapshot:
		return nil
	case present:
		return c.snapshot.AddPod(change.pod, change.node.Name)
	default:
		return c.snapshot.RemovePod(klog.FromContext(ctx), change.pod.GetPod(), change.node.Name)
	}
}

// report logs a fault in muster's own bookkeeping. Every plan is checked again before it binds.
func report(ctx context.Context, err error) {
	if err != nil {
		klog.FromContext(ctx).Error(err, "A trial placement is inconsistent with the snapshot")
	}
}
