package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	native "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
)

const (
	nativeGate = "GenericWorkload=true"
	patience   = 10 * time.Minute
	urgent     = "urgent"
)

// arena is a fresh cluster for one workload and one scheduler. It has no kubelet, so all writes but the set-up's are the scheduler's.
type arena struct {
	*sandbox.Cluster
	options
	ctx       context.Context
	contender contender
	scheduler *process

	mutex   sync.Mutex
	boundAt map[string]time.Time
	deleted int
}

type figure struct {
	name  string
	value float64
}

func measure(ctx context.Context, workload workload, contender contender, opts options) (_ []figure, err error) {
	plane, err := controlplane.Start(ctx, controlplane.Options{SkipOpenAPI: true, APIServerFlags: []string{"--runtime-config=scheduling.k8s.io/v1beta1=true"}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &arena{Cluster: &sandbox.Cluster{Plane: plane}, options: opts, ctx: ctx, contender: contender, boundAt: map[string]time.Time{}}
	defer func() { a.scheduler.stop() }()

	err = errors.Join(a.watch(), a.Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: urgent}, Value: 10}))
	if err == nil && !contender.native {
		err = a.Install(ctx, "rbac.yaml", "crds/*.yaml", "admission.yaml")
	}
	if err != nil {
		return nil, err
	}
	return workload.run(a)
}

func (a *arena) watch() error {
	seen := func(object any) {
		a.mutex.Lock()
		defer a.mutex.Unlock()
		if pod := object.(*v1.Pod); pod.Spec.NodeName != "" && a.boundAt[pod.Name].IsZero() {
			a.boundAt[pod.Name] = time.Now()
		}
	}
	informer := coreinformers.NewPodInformer(a.Client, metav1.NamespaceAll, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, object any) { seen(object) },
		DeleteFunc: func(any) {
			a.mutex.Lock()
			defer a.mutex.Unlock()
			a.deleted++
		}})
	go informer.RunWithContext(a.ctx)
	return err
}

func (a *arena) counts() (bound, deleted int) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return len(a.boundAt), a.deleted
}

func (a *arena) whenBound(name string) time.Time {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.boundAt[name]
}

// until waits, and shows how many pods are bound meanwhile.
func (a *arena) until(done func() bool) error {
	shown := time.Now()
	return wait.PollUntilContextTimeout(a.ctx, 5*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		if bound, _ := a.counts(); time.Since(shown) > 10*time.Second {
			shown = time.Now()
			fmt.Fprintf(os.Stderr, "  %d pods are bound\n", bound)
		}
		return done(), a.scheduler.exited()
	})
}

func (a *arena) each(count int, create func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return create(i) })
	}
	return group.Wait()
}

func zoneOf(index int) string { return fmt.Sprint("z", index%3) }

func (a *arena) addNodes(count int) error {
	return a.each(count, func(i int) error {
		return a.addNode(fmt.Sprint("n", i), with.GPUs(8), with.CPU("64"), with.Memory("512Gi"), with.Label(v1.LabelTopologyZone, zoneOf(i)))
	})
}

func (a *arena) addNode(name string, options ...with.NodeOption) error {
	_, err := a.Client.CoreV1().Nodes().Create(a.ctx, with.NewNode(name, options...), metav1.CreateOptions{})
	return err
}

// addPod makes a pod that goes at once when it is deleted, since no kubelet ends it.
func (a *arena) addPod(name string, options ...with.PodOption) error {
	pod := with.NewPod(name, options...)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	return controlplane.RetryWhileCachesLag(func() error {
		_, err := a.Client.CoreV1().Pods(pod.Namespace).Create(a.ctx, pod, metav1.CreateOptions{})
		return err
	})
}

// addGang makes a gang in the contender's own dialect.
func (a *arena) addGang(name string, size, gpus int, priorityClass string, options ...with.PodOption) error {
	var group sandbox.Object = with.NewGroup(name, size)
	member := with.Gang(name)
	if a.contender.native {
		group = &native.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault}, Spec: native.PodGroupSpec{
			SchedulingPolicy:  native.PodGroupSchedulingPolicy{Gang: &native.GangSchedulingPolicy{MinCount: int32(size)}},
			DisruptionMode:    &native.DisruptionMode{All: &native.AllDisruptionMode{}},
			PriorityClassName: priorityClass,
		}}
		member = with.PodFunc(func(pod *v1.Pod) { pod.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: &name} })
	}
	if err := a.Create(a.ctx, group); err != nil {
		return err
	}
	return a.each(size, func(i int) error {
		class := with.PodFunc(func(pod *v1.Pod) { pod.Spec.PriorityClassName = priorityClass })
		return a.addPod(fmt.Sprint(name, "-", i), append([]with.PodOption{member, with.GPUs(gpus), class}, options...)...)
	})
}
