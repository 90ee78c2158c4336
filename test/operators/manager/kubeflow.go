package main

import (
	"context"
	"errors"

	kubeflow "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/kubeflow/training-operator/pkg/config"
	"github.com/kubeflow/training-operator/pkg/controller.v1/common"
	"github.com/kubeflow/training-operator/pkg/controller.v1/pytorch"
	"github.com/kubeflow/training-operator/pkg/webhooks"
	ctrl "sigs.k8s.io/controller-runtime"
	volcano "volcano.sh/apis/pkg/client/clientset/versioned"
)

// startTrainingOperator runs PyTorchJobs. The gang scheduler is its --gang-scheduler-name.
func startTrainingOperator(ctx context.Context, env environment) error {
	config.Config.PyTorchInitContainerImage = config.PyTorchInitContainerImageDefault
	config.Config.PyTorchInitContainerMaxTries = config.PyTorchInitContainerMaxTriesDefault
	return startManager(ctx, env, kubeflow.AddToScheme, func(manager ctrl.Manager) error {
		gangs := common.GenSchedulerPluginsSetupFunc(manager.GetClient(), env.gangScheduler)
		if env.gangScheduler == string(common.GangSchedulerVolcano) {
			gangs = common.GenVolcanoSetupFunc(volcano.NewForConfigOrDie(env.config))
		}
		return errors.Join(
			pytorch.NewReconciler(manager, gangs).SetupWithManager(manager, 1),
			webhooks.SupportedSchemeWebhook[kubeflow.PyTorchJobKind](manager),
		)
	})
}
