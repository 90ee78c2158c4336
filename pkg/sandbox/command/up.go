package command

import (
	"context"
	"errors"
	"fmt"
	"io"

	resourceapi "k8s.io/api/resource/v1"

	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/kubelet"
	"muster.dev/muster/pkg/sandbox/screen"
)

type upOptions struct {
	nodes, gpus uint16
	configFile  string
	// dra publishes the GPUs as DRA devices.
	dra bool
}

// up runs a cluster until ctx ends or the scheduler fails.
func up(ctx context.Context, w io.Writer, options upOptions) error {
	config, err := readConfig(options.configFile)
	if err != nil {
		return err
	}
	if options.dra && options.gpus > resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures {
		return fmt.Errorf("with --dra, a node has at most %d GPUs", resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures)
	}
	out := screen.New(w)
	return stayUp(ctx, out, string(config), func(ctx context.Context, cluster *sandbox.Cluster) error {
		if err := cluster.Create(ctx, nodesOf(options)...); err != nil {
			return err
		}
		showHints(out, cluster, options)
		if err := out.Err(); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	})
}

// stayUp starts a cluster and its scheduler, and stops them when use returns. The context of use also ends if the scheduler fails.
func stayUp(ctx context.Context, out *screen.Screen, config string, use func(context.Context, *sandbox.Cluster) error) (err error) {
	out.Heading("Starting etcd, kube-apiserver and muster on loopback.")
	cluster, err := sandbox.Start(ctx, sandbox.Options{
		Options: controlplane.Options{KeepLog: true},
		Controllers: []controlplane.Controller{
			controlplane.Jobs, controlplane.Deployments, controlplane.ResourceQuotas, controlplane.ResourceClaims, controlplane.Deletions,
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()

	scheduler, err := cluster.StartScheduler(ctx, sandbox.SchedulerOptions{Config: config, Verbosity: 2})
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		select {
		case <-scheduler.Done():
		case <-running.Done():
		}
	}()
	if scheduler.Err() == nil {
		err = use(running, cluster)
	}
	if failure := scheduler.Err(); failure != nil && ctx.Err() == nil {
		return fmt.Errorf("the scheduler failed: %w", failure)
	} else if err == nil {
		out.Heading("Stopping.")
	}
	return err
}

func nodesOf(options upOptions) []sandbox.Object {
	if options.dra {
		return sandbox.DeviceNodes(int(options.nodes), int(options.gpus))
	}
	return sandbox.Nodes(int(options.nodes), int(options.gpus))
}

func showHints(out *screen.Screen, cluster *sandbox.Cluster, options upOptions) {
	out.Say("The sandbox has %d nodes of %d GPUs. In another terminal:", options.nodes, options.gpus)
	out.Verbatim("export KUBECONFIG=%s", cluster.AdminKubeconfig)
	if options.dra {
		out.Verbatim("kubectl apply -f manifests/examples/devices/")
	} else {
		out.Verbatim("kubectl apply -f manifests/examples/indexed-job.yaml")
	}
	out.Verbatim("kubectl get pods -o wide")
	out.Say("No container runs. A pod is Running until it is deleted, or for as long as this annotation says:")
	out.Verbatim("kubectl annotate pods --all %s=30s", kubelet.RunForAnnotation)
	out.Say("The scheduler's log is %s", cluster.SchedulerLog())
	out.Say("Ctrl-C stops the sandbox and removes its files.")
}
