package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/sandbox/with"
)

// quiet is how long without a write counts as the end of a scheduler's work.
const quiet = 3 * time.Second

type workload struct {
	name, about string
	run         func(*arena) ([]figure, error)
}

var workloads = []workload{
	{"plain", "2.5 pods of 1 GPU for each node", plain},
	{"gangs", "as many pods, of 2 GPUs, in gangs of 8", gangs},
	{"giant", "one gang that takes half the nodes", giant},
	{"flat", "one gang with a member for every five nodes, of 2.5 times the nodes, in three levels", fabric()},
	{"segments", "the same gang in segments of 8 inside racks, over the fewest zones, blocks and racks", fabric(inSegments...)},
	{"preempt", "a gang that must clear 128 of every 1,000 nodes, which are full of 2-GPU pods", preempt},
	{"backlog", "30 small pods come and go behind gangs that cannot fit", backlog},
	{"services", "1.5 replicas for each node, in ReplicaSets of 30 under the default spreading, on half the nodes", services},
	{"mounts", "as many pods, in gangs of 8 that each mount a volume in one of three zones", mounts},
	{"ring", "a gang of 128 for every 1,000 nodes, one a node by anti-affinity, preempts on a quarter of the nodes", ring},
	{"distinct", "1.5 pods of 1 GPU for each node, no two with the same requests, on half the nodes", distinct},
	{"trace", "a production cluster is offered as many GPUs as it has", trace},
}

func plain(a *arena) ([]figure, error) {
	pods := a.nodes * 5 / 2
	return a.drain(pods, a.addNodes(a.nodes), a.each(pods, func(i int) error { return a.addPod(fmt.Sprint("pod-", i), with.GPUs(1)) }))
}

func gangs(a *arena) ([]figure, error) {
	count := a.nodes * 5 / 16
	return a.drain(count*8, a.addNodes(a.nodes), a.each(count, func(i int) error { return a.addGang(fmt.Sprint("gang", i), 8, 2, "") }))
}

func giant(a *arena) ([]figure, error) {
	return a.drain(a.nodes/2, a.addNodes(a.nodes), a.addGang("giant", a.nodes/2, 8, ""))
}

var inSegments = []with.PodOption{with.Segments(8, "rack"), with.Annotation(v1alpha1.PreferredTopologyAnnotation, v1.LabelTopologyZone+",block,rack")}

// fabric's gang has ranks. Kubernetes' own gang scheduling ignores its topology.
func fabric(topology ...with.PodOption) func(*arena) ([]figure, error) {
	return func(a *arena) ([]figure, error) {
		members := a.nodes / 16 * 8
		ranked := with.PodFunc(func(pod *v1.Pod) { pod.Labels[v1alpha1.RankLabel] = strings.TrimPrefix(pod.Name, "ring-") })
		return a.drain(members, a.each(a.nodes*5/2, func(i int) error { return a.addNode(fmt.Sprint("n", i), wired(i)...) }),
			a.addGang("ring", members, 8, "", append(slices.Clip(topology), with.App("ring"), ranked)...))
	}
}

// wired puts a node into racks of 18, blocks of 16 racks and zones of 6 blocks. The names of racks and blocks repeat.
func wired(node int) []with.NodeOption {
	rack := node / 18
	return []with.NodeOption{with.GPUs(8), with.Label("rack", fmt.Sprint("r", rack%16)), with.Label("block", fmt.Sprint("b", rack/16%6)),
		with.Label(v1.LabelTopologyZone, fmt.Sprint("z", rack/96))}
}

func preempt(a *arena) ([]figure, error) {
	nodes := a.nodes / 2
	members := nodes * 128 / 1000
	figures, err := a.drain(nodes*4+members, a.addNodes(nodes),
		a.each(nodes*4, func(i int) error {
			return a.addPod(fmt.Sprint("low-", i), with.GPUs(2), with.OnNode(fmt.Sprint("n", i/4)))
		}),
		a.addGang("urgent", members, 8, urgent))
	_, evicted := a.counts()
	return append(figures, figure{"evicted", float64(evicted)}), err
}

func services(a *arena) ([]figure, error) {
	const replicas = 30
	sets := a.nodes / 20
	return a.drain(sets*replicas, a.addNodes(a.nodes/2), a.each(sets, func(i int) error {
		name := fmt.Sprint("web", i)
		template := with.NewPod(name, with.App(name))
		return errors.Join(a.Create(a.ctx, &appsv1.ReplicaSet{ObjectMeta: template.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Selector: with.AppSelector(name),
			Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec}}}),
			a.each(replicas, func(i int) error {
				return a.addPod(fmt.Sprint(name, "-", i), with.App(name), with.Owner("ReplicaSet", name))
			}))
	}))
}

func mounts(a *arena) ([]figure, error) {
	count := a.nodes * 3 / 16
	return a.drain(count*8, a.addNodes(a.nodes/2), a.each(count, func(i int) error {
		volume, claim := with.NewVolume(fmt.Sprint("data", i), v1.LabelTopologyZone, zoneOf(i))
		return errors.Join(a.Create(a.ctx, volume), a.Create(a.ctx, claim), a.addGang(fmt.Sprint("gang", i), 8, 2, "", with.Claim(claim.Name)))
	}))
}

func ring(a *arena) ([]figure, error) {
	nodes, members := a.nodes/4, a.nodes*128/1000
	figures, err := a.drain(nodes+members, a.addNodes(nodes),
		a.each(nodes, func(i int) error {
			return a.addPod(fmt.Sprint("low-", i), with.GPUs(8), with.OnNode(fmt.Sprint("n", i)))
		}),
		a.addGang("ring", members, 4, urgent, with.App("ring"), with.AwayFrom("ring", v1.LabelHostname)))
	_, evicted := a.counts()
	return append(figures, figure{"evicted", float64(evicted)}), err
}

func distinct(a *arena) ([]figure, error) {
	pods := a.nodes * 3 / 2
	return a.drain(pods, a.addNodes(a.nodes/2), a.each(pods, func(i int) error {
		return a.addPod(fmt.Sprint("pod-", i), with.GPUs(1), with.CPU(fmt.Sprint(100+i%3000, "m")), with.Memory(fmt.Sprint(1+i/3000, "Mi")))
	}))
}

// drain starts the scheduler on what was set up, and measures until that many pods are bound.
// Writes that it put off count too, and so does their CPU in the second figure for it.
func (a *arena) drain(pods int, setUp ...error) ([]figure, error) {
	if err := errors.Join(setUp...); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := a.start(); err != nil {
		return nil, err
	}
	if err := a.until(func() bool { bound, _ := a.counts(); return bound >= pods }); err != nil {
		return nil, err
	}
	bound, err := a.usage()
	if err != nil {
		return nil, err
	}
	settled, err := a.settle()
	return []figure{{"wall s", bound.at.Sub(began).Seconds()}, {"CPU s", bound.cpuSeconds}, {"CPU s until quiet", settled.cpuSeconds},
		{"writes", float64(settled.writes)}, {"peak MiB", settled.peakMiB}}, err
}

// settle waits until the scheduler has stopped writing.
func (a *arena) settle() (usage, error) {
	for last := -1; ; {
		now, err := a.usage()
		if err != nil || now.writes == last && last > 0 {
			return now, err
		}
		last = now.writes
		if err := a.until(func() bool { return time.Since(now.at) > quiet }); err != nil {
			return now, err
		}
	}
}

func backlog(a *arena) ([]figure, error) {
	nodes := a.nodes / 4
	if err := errors.Join(a.addNodes(nodes),
		a.each(nodes, func(i int) error {
			return a.addPod(fmt.Sprint("holder-", i), with.GPUs(7), with.OnNode(fmt.Sprint("n", i)))
		}),
		a.each(nodes/2, func(i int) error { return a.addGang(fmt.Sprint("gang", i), 8, 8, "") }), a.start()); err != nil {
		return nil, err
	}
	before, err := a.settle()
	if err != nil {
		return nil, err
	}
	var waits []float64
	for i := range 30 {
		name, began := fmt.Sprint("small", i), time.Now()
		if err := errors.Join(a.addPod(name, with.GPUs(1)), a.until(func() bool { return !a.whenBound(name).IsZero() }),
			a.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(a.ctx, name, metav1.DeleteOptions{})); err != nil {
			return nil, err
		}
		waits = append(waits, float64(a.whenBound(name).Sub(began).Milliseconds()))
		time.Sleep(500 * time.Millisecond) // the pace of arrivals
	}
	slices.Sort(waits)
	after, err := a.usage()
	return []figure{{"median ms", waits[len(waits)/2]}, {"worst ms", slices.Max(waits)},
		{"CPU s", after.cpuSeconds - before.cpuSeconds}, {"writes", float64(after.writes - before.writes)}}, err
}
