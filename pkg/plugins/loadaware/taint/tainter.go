package taint

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/load"
)

const (
	fieldManager = "muster-overload"
	passInterval = 500 * time.Millisecond
	writeTimeout = 10 * time.Second
	// A pass gives up after maxFailures, and after any the next waits for retryInterval.
	maxFailures   = 10
	retryInterval = 10 * time.Second
)

var (
	writes = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "muster_load_taint_writes_total", Help: "Writes of the overload taint, by result: added, removed or failed.",
	}, []string{"result"})
	cappedNodes = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "muster_load_taint_capped_nodes", Help: "Nodes that would be tainted but for taint.maxNodesPercent.",
	})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(writes, cappedNodes) })
)

// Tainter is the process's one writer of the taint. With no rule, it only removes what an earlier process left.
type Tainter struct {
	host   hooks.Host
	client coreclient.NodeInterface
	nodes  corelisters.NodeLister
	synced cache.InformerSynced

	mu    sync.Mutex
	rules []Rule

	// Only Run touches these.
	written         map[string]write
	failing, capped bool
}

// write stands in for a node until the informer has seen it, so that the cap holds.
type write struct {
	replacedVersion string
	result          *v1.Node
}

// Shared returns the host's Tainter, which the host runs. Call it before the informer's factory starts.
func Shared(scheduler hooks.Host, client coreclient.NodeInterface, nodes coreinformers.NodeInformer) (*Tainter, error) {
	service, err := scheduler.Shared(v1alpha1.OverloadedTaint, func() (hooks.Service, error) {
		registerMetrics()
		return &Tainter{host: scheduler, client: client, nodes: nodes.Lister(), synced: nodes.Informer().HasSynced}, nil
	})
	if err != nil {
		return nil, err
	}
	return service.(*Tainter), nil
}

// Add turns the taint on for one profile. Call it before the process leads.
func (t *Tainter) Add(rule Rule) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rules = append(t.rules, rule)
}

// Run implements hooks.Service. It does nothing on a standby.
func (t *Tainter) Run(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-t.host.Leading():
	}
	if !cache.WaitForCacheSync(ctx.Done(), t.synced) {
		return
	}
	for {
		pause := passInterval
		if failures := t.pass(ctx); failures > 0 {
			pause = retryInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (t *Tainter) pass(ctx context.Context) (failures int) {
	t.mu.Lock()
	now := situation{rules: t.rules, held: t.host.Held, now: time.Now()}
	t.mu.Unlock()
	now.nodes = t.currentNodes()
	if len(now.rules) > 0 {
		now.blocked = t.host.BlockedByLoad()
	}
	remove, due, room := now.decide()

	note := func(node *v1.Node, err error) {
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			failures++
			t.reportFailure(klog.FromContext(ctx), node, err)
		}
	}
	capped := 0
	for _, change := range slices.Concat(remove, due) {
		if failures == maxFailures || ctx.Err() != nil {
			break
		}
		if change.add && room <= 0 {
			capped++
			continue
		}
		err := t.apply(ctx, change)
		if change.add {
			room-- // Even a write that failed may have landed.
		} else if err == nil {
			room++
		}
		note(change.node, err)
	}
	for _, node := range now.mismatched() {
		if failures < maxFailures && ctx.Err() == nil {
			note(node, t.patch(ctx, node, node.Spec.Taints))
		}
	}
	t.failing = failures > 0
	t.reportCapped(klog.FromContext(ctx), capped)
	return failures
}

func (t *Tainter) currentNodes() []*v1.Node {
	nodes, _ := t.nodes.List(labels.Everything()) // A lister does not fail.
	unseen := map[string]write{}
	for i, node := range nodes {
		if last, ok := t.written[node.Name]; ok && last.replacedVersion == node.ResourceVersion {
			nodes[i], unseen[node.Name] = last.result, last
		}
	}
	t.written = unseen
	return nodes
}

func (t *Tainter) apply(ctx context.Context, c change) error {
	taints, result := slices.DeleteFunc(slices.Clone(c.node.Spec.Taints), isOurs), "removed"
	if c.add {
		taints, result = append(taints, v1.Taint{Key: v1alpha1.OverloadedTaint, Effect: v1.TaintEffectNoSchedule}), "added"
	}
	if err := t.patch(ctx, c.node, taints); err != nil {
		return err
	}
	writes.WithLabelValues(result).Inc()
	klog.FromContext(ctx).Info("Changed the overload taint", "node", klog.KObj(c.node), "taint", result, "cause", c.cause)
	return nil
}

// patch sets the taints and the annotations that go with them in one request. It replaces the whole list, as any
// patch of taints must. The resource version makes it fail, rather than undo a write, if another writer came first.
func (t *Tainter) patch(ctx context.Context, node *v1.Node, taints []v1.Taint) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var patch struct {
		Metadata struct {
			ResourceVersion string               `json:"resourceVersion"`
			Annotations     load.AnnotationPatch `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Taints []v1.Taint `json:"taints"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion, patch.Spec.Taints = node.ResourceVersion, taints
	if slices.ContainsFunc(taints, isOurs) {
		patch.Metadata.Annotations = load.Keep(node)
	} else if load.Kept(node) {
		whole, err := t.client.Get(ctx, node.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		patch.Metadata.Annotations = load.Release(whole)
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	// A manager's name comes from the program's by default, which may differ between leaders.
	result, err := t.client.Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return err
	}
	t.written[node.Name] = write{replacedVersion: node.ResourceVersion, result: result}
	return nil
}

func (t *Tainter) reportFailure(logger klog.Logger, node *v1.Node, err error) {
	writes.WithLabelValues("failed").Inc()
	if !t.failing {
		logger.Error(err, "Cannot write the overload taint, and will keep trying", "node", klog.KObj(node))
	}
	t.failing = true
}

func (t *Tainter) reportCapped(logger klog.Logger, nodes int) {
	cappedNodes.Set(float64(nodes))
	if nodes > 0 && !t.capped {
		logger.Info("Hot nodes stay untainted because of taint.maxNodesPercent, so autoscalers may add no node", "nodes", nodes)
	}
	t.capped = nodes > 0
}
