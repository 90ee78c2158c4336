// Package swap builds muster where Kubernetes' tests would build kube-scheduler.
// It also makes their API servers quicker to start. Only the copies of those tests call it.
package swap

import (
	"context"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	upstream "k8s.io/kubernetes/cmd/kube-scheduler/app"
	serverconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedulerqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"muster.dev/muster/pkg/app"
)

var enabled bool

// Enable turns the swap on for this process. Until then New and Setup build kube-scheduler.
// Call it before any test, since tests apply the defaults to their profiles themselves.
func Enable() {
	enabled = true
	app.InstallDefaults()
}

// New stands in for scheduler.New.
func New(ctx context.Context, client kubernetes.Interface, typed informers.SharedInformerFactory,
	untyped dynamicinformer.DynamicSharedInformerFactory, recorders profile.RecorderFactory, opts ...scheduler.Option,
) (*scheduler.Scheduler, error) {
	if !enabled {
		return scheduler.New(ctx, client, typed, untyped, recorders, opts...)
	}
	assembly, err := assemblyOf(opts)
	if err != nil {
		return nil, err
	}
	assembly.Build = func(ctx context.Context, registry frameworkruntime.Registry) (*scheduler.Scheduler, error) {
		return scheduler.New(ctx, client, typed, untyped, recorders, append(opts, scheduler.WithFrameworkOutOfTreeRegistry(registry))...)
	}
	return app.Assemble(ctx, assembly)
}

// lateClient is given to Assemble before the flags that say where to connect have been read.
type lateClient struct{ dynamic.Interface }

// Setup stands in for the Setup of kube-scheduler's command.
func Setup(ctx context.Context, opts *options.Options) (*serverconfig.CompletedConfig, *scheduler.Scheduler, error) {
	if !enabled {
		return upstream.Setup(ctx, opts)
	}
	var completed *serverconfig.CompletedConfig
	configuration, client := &schedulerconfig.KubeSchedulerConfiguration{}, &lateClient{}
	sched, err := app.Assemble(ctx, app.Assembly{
		Config: configuration, Dynamic: client, RetryAllAfter: schedulerqueue.DefaultPodMaxInUnschedulablePodsDuration,
		Build: func(ctx context.Context, plugins frameworkruntime.Registry) (sched *scheduler.Scheduler, err error) {
			completed, sched, err = upstream.Setup(ctx, opts, func(registry frameworkruntime.Registry) error { return registry.Merge(plugins) })
			if err != nil {
				return nil, err
			}
			*configuration = completed.ComponentConfig
			client.Interface, err = dynamic.NewForConfig(completed.KubeConfig)
			return sched, err
		},
	})
	return completed, sched, err
}
