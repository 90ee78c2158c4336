// Command quietperiod is muster-scheduler with one more eviction rule: a pod may
// ask not to be evicted for a while after it starts. Enable it in a profile:
//
//	plugins:
//	  multiPoint:
//	    enabled: [{name: QuietPeriod}]
package main

import (
	"context"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-base/cli"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/cmd/kube-scheduler/app"

	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/app"
)

const (
	name       = "QuietPeriod"
	annotation = "example.com/quiet-period"
	// longest keeps a tenant from protecting its pods for good.
	longest = time.Hour
	// urgent work ignores quiet periods.
	urgent = 1000
)

type quietPeriod struct{}

var _ extension.EvictionFilter = quietPeriod{}

func (quietPeriod) Name() string { return name }

func (quietPeriod) Protect(preemptor extension.Preemptor, victim extension.Victim) extension.Protection {
	period, err := time.ParseDuration(victim.Pod.Annotations[annotation])
	if err != nil || preemptor.Priority >= urgent {
		return extension.Protection{}
	}
	return extension.Protection{Until: victim.Started.Add(min(period, longest))}
}

func newQuietPeriod(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	return quietPeriod{}, nil
}

func main() {
	os.Exit(cli.Run(app.NewCommand(upstream.WithPlugin(name, newQuietPeriod))))
}
