package main

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	schedulerplugins "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	volcano "volcano.sh/apis/pkg/apis/scheduling/v1beta1"
)

// unserved takes an operator's webhooks and opens no port. serveWebhooks serves them.
type unserved struct{ webhook.Server }

func (unserved) Start(context.Context) error { return nil }

// startManager runs what setUp adds to a controller-runtime manager that knows the operator's types and both PodGroups.
func startManager(ctx context.Context, env environment, addTypes func(*runtime.Scheme) error, setUp func(ctrl.Manager) error) error {
	types := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, volcano.AddToScheme, schedulerplugins.AddToScheme, addTypes)
	if err := builder.AddToScheme(types); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(env.config, ctrl.Options{
		Scheme:        types,
		Metrics:       metricsserver.Options{BindAddress: "0"},
		WebhookServer: unserved{webhook.NewServer(webhook.Options{WebhookMux: env.webhooks})},
	})
	if err != nil {
		return err
	}
	if err := setUp(manager); err != nil {
		return err
	}
	go func() { klog.Exitf("The manager ended: %v", manager.Start(ctx)) }()
	<-manager.Elected()
	return nil
}
