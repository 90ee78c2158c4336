package main

import (
	"context"

	config "github.com/ray-project/kuberay/ray-operator/apis/config/v1alpha1"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/batchscheduler"
	ctrl "sigs.k8s.io/controller-runtime"
)

// startKubeRay takes the gang scheduler as its --batch-scheduler. It runs RayClusters
// only: the controllers of RayJobs and RayServices would call a head's dashboard.
func startKubeRay(ctx context.Context, env environment) error {
	return startManager(ctx, env, rayv1.AddToScheme, func(manager ctrl.Manager) error {
		schedulers, err := batchscheduler.NewSchedulerManager(ctx, config.Configuration{BatchScheduler: env.gangScheduler}, env.config, manager.GetClient())
		if err != nil {
			return err
		}
		return ray.NewReconciler(manager, ray.RayClusterReconcilerOptions{BatchSchedulerManager: schedulers}).SetupWithManager(manager, 1)
	})
}
