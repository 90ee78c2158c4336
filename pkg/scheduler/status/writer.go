package status

import (
	"context"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"muster.dev/muster/pkg/cluster/ledger"
	"muster.dev/muster/pkg/scheduler/traffic"
)

// Options are what a writer needs. Their Patcher is left for NewWriter to make.
type Options struct {
	ObjectOptions
	AllowanceOptions
	Client   kubernetes.Interface
	Dynamic  dynamic.Interface
	Lister   corelisters.PodLister
	Traffic  *traffic.Traffic
	Shortage QuotaShortage
}

// Writer is all the parts of this package, joined.
type Writer struct {
	*Explainer
	Events    *Events
	Pods      *Pods
	Objects   *Objects
	Allowance *Allowance

	warned map[*ledger.Workload]warned
}

// NewWriter returns a writer that writes nothing until Run, and ends with ctx.
func NewWriter(ctx context.Context, options Options) *Writer {
	options.Patcher = NewPatcher(ctx, options.Dynamic, options.Traffic)
	events := NewEvents(options.Client, options.Traffic)
	pods, objects := NewPods(ctx, options.Client, options.Lister, events, options.Traffic), NewObjects(options.ObjectOptions)
	allowance := NewAllowance(options.AllowanceOptions, pods, objects)
	return &Writer{Explainer: NewExplainer(pods, objects, allowance, options.Shortage), Events: events, Pods: pods, Objects: objects, Allowance: allowance,
		warned: map[*ledger.Workload]warned{}}
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	go w.Events.Run(ctx)
	go w.Pods.Run(ctx)
	w.Objects.options.Patcher.Run(ctx)
}
