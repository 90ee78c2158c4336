package simulation

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

var podResource = v1.Resource("pods")

// serve answers the client's requests about pods.
func (p *Pods) serve(client *fake.Clientset) {
	client.PrependReactor("*", podResource.Resource, func(action clienttesting.Action) (bool, runtime.Object, error) {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		answer, err := p.answer(action)
		return true, answer, err
	})
	client.PrependWatchReactor(podResource.Resource, func(action clienttesting.Action) (bool, watch.Interface, error) {
		restrictions := action.(clienttesting.WatchAction).GetWatchRestrictions()
		from, err := strconv.Atoi(restrictions.ResourceVersion)
		if err != nil {
			return true, nil, err
		}
		w := &podWatch{pods: p, selector: restrictions.Fields, events: make(chan watch.Event), stopped: make(chan struct{})}
		go w.run(from)
		return true, w, nil
	})
}

func (p *Pods) answer(action clienttesting.Action) (runtime.Object, error) {
	switch action := action.(type) {
	case clienttesting.ListActionImpl:
		list := &v1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(p.history))}}
		for _, name := range slices.Sorted(maps.Keys(p.byName)) {
			if pod := p.byName[name]; selects(action.ListRestrictions.Fields, pod) {
				list.Items = append(list.Items, *pod.DeepCopy())
			}
		}
		return list, nil
	case clienttesting.GetActionImpl:
		pod, err := p.find(action.Name, nil)
		return pod.DeepCopy(), err
	case clienttesting.PatchActionImpl:
		return p.patch(action.Name, action.Patch)
	case clienttesting.DeleteActionImpl:
		var uid *types.UID
		if action.DeleteOptions.Preconditions != nil {
			uid = action.DeleteOptions.Preconditions.UID
		}
		pod, err := p.find(action.Name, uid)
		if err == nil && len(action.DeleteOptions.DryRun) == 0 && pod.DeletionTimestamp == nil {
			p.evict(pod)
		}
		return nil, err
	case clienttesting.CreateActionImpl:
		if binding, ok := action.Object.(*v1.Binding); ok {
			return binding, p.bind(binding)
		}
	}
	return nil, apierrors.NewMethodNotSupported(podResource, action.GetVerb())
}

func (p *Pods) find(name string, uid *types.UID) (*v1.Pod, error) {
	switch pod := p.byName[name]; {
	case pod == nil:
		return nil, apierrors.NewNotFound(podResource, name)
	case uid != nil && *uid != pod.UID:
		return nil, apierrors.NewConflict(podResource, name, errors.New("the UID differs"))
	default:
		return pod, nil
	}
}

func (p *Pods) bind(binding *v1.Binding) error {
	pod, err := p.find(binding.Name, &binding.UID)
	if err != nil {
		return err
	}
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		return apierrors.NewConflict(podResource, pod.Name, errors.New("the pod is bound or being deleted"))
	}
	pod = pod.DeepCopy()
	pod.Spec.NodeName, pod.Annotations = binding.Target.Name, labels.Merge(pod.Annotations, binding.Annotations)
	start(pod)
	if p.OnBind != nil {
		p.OnBind(pod, p.byName)
	}
	p.store(pod.Name, pod)
	return nil
}

func (p *Pods) patch(name string, patch []byte) (runtime.Object, error) {
	old, err := p.find(name, nil)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(old)
	if err == nil {
		encoded, err = strategicpatch.StrategicMergePatch(encoded, patch, old)
	}
	pod := &v1.Pod{}
	if err := errors.Join(err, json.Unmarshal(encoded, pod)); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if pod.UID != old.UID || pod.ResourceVersion != old.ResourceVersion {
		return nil, apierrors.NewConflict(podResource, name, errors.New("the pod has changed"))
	}
	if p.OnPatch != nil {
		p.OnPatch(pod)
	}
	p.store(name, pod)
	return pod.DeepCopy(), nil
}

func selects(selector fields.Selector, pod *v1.Pod) bool {
	return pod != nil && selector.Matches(fields.Set{"status.phase": string(pod.Status.Phase)})
}

// podWatch replays the history. A pod that its selector stops matching is deleted, as it was before.
type podWatch struct {
	pods     *Pods
	selector fields.Selector
	events   chan watch.Event
	stopped  chan struct{}
	stopping sync.Once
}

func (w *podWatch) ResultChan() <-chan watch.Event { return w.events }

func (w *podWatch) Stop() {
	w.stopping.Do(func() {
		w.pods.mutex.Lock()
		defer w.pods.mutex.Unlock()
		close(w.stopped)
		w.pods.changed.Broadcast()
	})
}

func (w *podWatch) run(position int) {
	defer close(w.events)
	lag := w.pods.LiveLag
	if !w.selector.Matches(fields.Set{"status.phase": string(v1.PodRunning)}) {
		lag = w.pods.FinishedLag
	}
	for next, ok := w.await(position); ok; next, ok = w.await(position) {
		position++
		kind, pod := watch.Modified, next.updated
		switch before, after := selects(w.selector, next.old), selects(w.selector, next.updated); {
		case !before && !after:
			continue
		case !before:
			kind = watch.Added
		case !after:
			kind, pod = watch.Deleted, next.old
		}
		pod = pod.DeepCopy()
		pod.ResourceVersion = strconv.Itoa(position)
		select {
		case <-time.After(time.Until(next.at.Add(lag))):
		case <-w.stopped:
			return
		}
		select {
		case w.events <- watch.Event{Type: kind, Object: pod}:
		case <-w.stopped:
			return
		}
	}
}

// await returns the change at a position, or false once the watch is stopped.
func (w *podWatch) await(position int) (change, bool) {
	w.pods.mutex.Lock()
	defer w.pods.mutex.Unlock()
	for position >= len(w.pods.history) {
		select {
		case <-w.stopped:
			return change{}, false
		default:
			w.pods.changed.Wait()
		}
	}
	return w.pods.history[position], true
}
