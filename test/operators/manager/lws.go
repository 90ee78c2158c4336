package main

import (
	"context"
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/lws/pkg/controllers"
	"sigs.k8s.io/lws/pkg/schedulerprovider"
	"sigs.k8s.io/lws/pkg/webhooks"
)

// startLeaderWorkerSet takes the gang scheduler as its gangSchedulingManagement.schedulerProvider.
func startLeaderWorkerSet(ctx context.Context, env environment) error {
	return startManager(ctx, env, lws.AddToScheme, func(manager ctrl.Manager) (err error) {
		client, types, events := manager.GetClient(), manager.GetScheme(), manager.GetEventRecorder("leaderworkerset")
		var provider schedulerprovider.SchedulerProvider
		if env.gangScheduler != "" {
			if provider, err = schedulerprovider.NewSchedulerProvider(schedulerprovider.ProviderType(env.gangScheduler), client); err != nil {
				return err
			}
		}
		return errors.Join(
			controllers.SetupIndexes(manager.GetFieldIndexer()),
			controllers.NewLeaderWorkerSetReconciler(client, types, events).SetupWithManager(manager),
			controllers.NewPodReconciler(client, types, events, provider).SetupWithManager(manager),
			webhooks.SetupLeaderWorkerSetWebhook(manager),
			webhooks.NewPodWebhook(provider).Setup(manager),
		)
	})
}
