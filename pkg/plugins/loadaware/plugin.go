// Package loadaware keeps pods off hot nodes, and prefers cool ones.
package loadaware

import (
	"context"
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/plugins/loadaware/source"
	"muster.dev/muster/pkg/plugins/loadaware/taint"
	"muster.dev/muster/pkg/policy/load"
)

// Name is the plugin's name in a configuration.
const Name = config.LoadAware

// Plugin gives answers that depend only on the pod, the node and the current readings.
type Plugin struct {
	readings func() load.Readings
	limits   load.Limits
	filters  bool
	// alone is nil inside muster.
	alone *standalone
}

var (
	_ extension.NodeLocal   = &Plugin{}
	_ fwk.PreFilterPlugin   = &Plugin{}
	_ hooks.LoadFilter      = &Plugin{}
	_ fwk.EnqueueExtensions = &Plugin{}
	_ fwk.PreScorePlugin    = &Plugin{}
	_ fwk.ScorePlugin       = &Plugin{}
	_ fwk.SignPlugin        = &Plugin{}
)

// New builds the plugin. Outside muster it polls until ctx ends, and taints nothing.
func New(ctx context.Context, raw runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args := &config.LoadAwareArgs{}
	if err := config.Decode(raw, args, field.NewPath("args")); err != nil {
		return nil, err
	}
	p := &Plugin{limits: load.NewLimits(args), filters: args.Filters()}
	var err error
	if scheduler, ok := hooks.FromContext(ctx); ok {
		err = p.join(scheduler, args, handle)
	} else {
		err = p.standAlone(ctx, args, handle)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Name implements fwk.Plugin.
func (p *Plugin) Name() string { return Name }

// ReadsOneNode implements extension.NodeLocal.
func (p *Plugin) ReadsOneNode() {}

// SignPod implements fwk.SignPlugin.
func (p *Plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: "muster.dev/" + Name, Value: []bool{exempt(pod), wantsDevices(pod)}}}, nil
}

// join takes the poller and the tainter that the host's profiles share.
func (p *Plugin) join(scheduler hooks.Host, args *config.LoadAwareArgs, handle fwk.Handle) error {
	polling, err := json.Marshal(config.LoadAwareArgs{Source: args.Source, Prometheus: args.Prometheus, Interval: args.Interval, MaxAge: args.MaxAge})
	if err != nil {
		return err
	}
	service, err := scheduler.Shared(Name+string(polling), func() (hooks.Service, error) {
		return newPoller(args, handle, func() { scheduler.Changed(Name) })
	})
	if err != nil {
		return err
	}
	poller := service.(*source.Poller)
	p.readings = poller.Readings
	if p.filters {
		scheduler.AwaitAtStart(poller.AwaitFirstPoll)
	}

	tainter, err := taint.Shared(scheduler, handle.ClientSet().CoreV1().Nodes(), handle.SharedInformerFactory().Core().V1().Nodes())
	if err != nil {
		return err
	}
	if args.Taint.Enabled {
		tainter.Add(taint.Rule{Gauge: poller, Limits: p.limits, After: args.Taint.After.Duration, MaxNodesPercent: int(*args.Taint.MaxNodesPercent)})
	}
	return nil
}

func newPoller(args *config.LoadAwareArgs, handle fwk.Handle, changed func()) (*source.Poller, error) {
	var from source.Source
	var err error
	if args.Source == config.Prometheus {
		from, err = source.NewPrometheus(*args.Prometheus)
	} else {
		from, err = source.NewMetricsServer(handle.KubeConfig())
	}
	if err != nil {
		return nil, err
	}
	return source.NewPoller(source.Options{
		Source: from, Nodes: handle.SharedInformerFactory().Core().V1().Nodes(),
		Interval: args.Interval.Duration, MaxAge: args.MaxAge.Duration, Profile: handle.ProfileName(), Changed: changed,
	}), nil
}
