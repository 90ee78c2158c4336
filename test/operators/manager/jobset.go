package main

import (
	"context"
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/jobset/pkg/controllers"
	"sigs.k8s.io/jobset/pkg/features"
	"sigs.k8s.io/jobset/pkg/webhooks"
)

// startJobSet turns on the alpha feature without which no JobSet can be scaled.
func startJobSet(ctx context.Context, env environment) error {
	if err := features.SetEnable(features.ElasticJobSet, true); err != nil {
		return err
	}
	return startManager(ctx, env, jobset.AddToScheme, func(manager ctrl.Manager) error {
		client, types, events := manager.GetClient(), manager.GetScheme(), manager.GetEventRecorder("jobset")
		return errors.Join(
			controllers.SetupJobSetIndexes(ctx, manager.GetFieldIndexer()),
			controllers.SetupPodIndexes(ctx, manager.GetFieldIndexer()),
			controllers.NewJobSetReconciler(client, types, events).SetupWithManager(manager),
			controllers.NewPodReconciler(client, types, events).SetupWithManager(manager),
			webhooks.Setup(manager),
		)
	})
}
