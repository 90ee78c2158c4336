package quotagate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// state is what the leader remembers of a namespace with quotas.
type state struct {
	memory admit.Memory
	// told has the cause in each waiting group's last event.
	told map[types.UID]cause
}

// sync decides for one namespace, and returns when to do so again if nothing changes.
func (g *Gate) sync(ctx context.Context, namespace string) (time.Time, error) {
	quotas := g.objects.quotasIn(namespace)
	if len(quotas) == 0 {
		g.states.Delete(namespace)
		g.followsQueues.Delete(namespace)
		g.passOn(namespace, g.objects.groupsIn(namespace), admit.Decision{})
		return time.Time{}, nil
	}
	current := g.stateOf(namespace, quotas)
	groups := g.objects.groupsIn(namespace)
	decision, err := g.decide(ctx, namespace, quotas, groups, current.memory)
	if err != nil {
		return time.Time{}, err
	}
	current.memory = decision.Memory

	var failures []error
	for _, quota := range quotas {
		var list *string
		// An empty list refuses a group's pods from the moment that the group is made.
		hard, claimable := g.limits(quota)
		if len(hard) > 0 {
			list = new(encode(groups, decision.Verdicts[quota.Name]))
		}
		if err := g.annotate(ctx, quota, map[string]*string{
			v1alpha1.AdmittedGroupsAnnotation: list,
			v1alpha1.BarredRequestsAnnotation: encodeBarred(groups, decision.Verdicts[quota.Name], decision.Barred[quota.Name], claimable),
		}); err != nil {
			failures = append(failures, fmt.Errorf("annotating ResourceQuota %s: %w", quota.Name, err))
			current.memory.Reinstate(quota.Name)
		}
	}
	if len(failures) > 0 {
		return time.Time{}, errors.Join(failures...)
	}
	g.passOn(namespace, groups, decision)
	if more := g.announce(ctx, groups, decision, current.told); more {
		return time.Now().Add(eventPause), nil
	}
	return decision.Next, nil
}

func (g *Gate) stateOf(namespace string, quotas []*v1.ResourceQuota) *state {
	if known, found := g.states.Load(namespace); found {
		return known.(*state)
	}
	fresh := &state{memory: recall(quotas), told: map[types.UID]cause{}}
	g.states.Store(namespace, fresh)
	return fresh
}

func (g *Gate) decide(ctx context.Context, namespace string, quotas []*v1.ResourceQuota, groups []group, memory admit.Memory) (admit.Decision, error) {
	var pods []*v1.Pod
	if slices.ContainsFunc(groups, func(g group) bool { return len(g.Need) > 0 && g.Outcome != admit.Finished }) {
		var err error
		if pods, err = corelisters.NewPodLister(g.pods.GetIndexer()).Pods(namespace).List(labels.Everything()); err != nil {
			return admit.Decision{}, err
		}
	}
	countedQuotas, countedGroups, err := g.count(namespace, quotas, groups, pods, memory)
	if err != nil {
		return admit.Decision{}, err
	}
	if err := g.askQueues(ctx, namespace, groups, countedGroups); err != nil {
		return admit.Decision{}, err
	}
	return admit.Decide(time.Now(), countedQuotas, countedGroups, memory), nil
}

// annotate sets a quota's lists in one write, and removes those that are nil.
func (g *Gate) annotate(ctx context.Context, quota *v1.ResourceQuota, lists map[string]*string) error {
	stale := false
	for key, list := range lists {
		present, found := quota.Annotations[key]
		stale = stale || found != (list != nil) || found && *list != present
	}
	if !stale {
		return nil
	}
	type metadata struct {
		UID         types.UID          `json:"uid"`
		Annotations map[string]*string `json:"annotations"`
	}
	patch, err := json.Marshal(map[string]metadata{
		"metadata": {UID: quota.UID, Annotations: lists},
	})
	if err != nil {
		return err
	}
	written, err := g.client.CoreV1().ResourceQuotas(quota.Namespace).
		Patch(ctx, quota.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	g.objects.quotaWritten(written)
	return nil
}
