package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	volcano "volcano.sh/apis/pkg/client/clientset/versioned"
	volcanoinformers "volcano.sh/apis/pkg/client/informers/externalversions"
	controlleroptions "volcano.sh/volcano/cmd/controller-manager/app/options"
	webhookoptions "volcano.sh/volcano/cmd/webhook-manager/app/options"
	"volcano.sh/volcano/pkg/controllers/framework"
	"volcano.sh/volcano/pkg/webhooks/router"

	// These register themselves.
	_ "volcano.sh/volcano/pkg/controllers/job"
	_ "volcano.sh/volcano/pkg/controllers/podgroup"
	_ "volcano.sh/volcano/pkg/controllers/queue"
	_ "volcano.sh/volcano/pkg/webhooks/admission/hypernodes/validate"
	_ "volcano.sh/volcano/pkg/webhooks/admission/jobs/mutate"
	_ "volcano.sh/volcano/pkg/webhooks/admission/jobs/validate"
	_ "volcano.sh/volcano/pkg/webhooks/admission/podgroups/validate"
	_ "volcano.sh/volcano/pkg/webhooks/admission/queues/mutate"
	_ "volcano.sh/volcano/pkg/webhooks/admission/queues/validate"
)

// startVolcano runs the controllers of Jobs, PodGroups and Queues, and the
// webhooks that Volcano's installer enables for those and for HyperNodes, with their flags' defaults.
func startVolcano(ctx context.Context, env environment) error {
	kube, own := kubernetes.NewForConfigOrDie(env.config), volcano.NewForConfigOrDie(env.config)
	defaults := controlleroptions.NewServerOption()
	defaults.AddFlags(pflag.NewFlagSet("controllers", pflag.ContinueOnError), nil)
	options := &framework.ControllerOption{
		Config: env.config, KubeClient: kube, VolcanoClient: own,
		SharedInformerFactory: informers.NewSharedInformerFactory(kube, 0), VCSharedInformerFactory: volcanoinformers.NewSharedInformerFactory(own, 0),
		SchedulerNames: defaults.SchedulerNames, InheritOwnerAnnotations: defaults.InheritOwnerAnnotations, MaxRequeueNum: defaults.MaxRequeueNum,
		WorkerNum: defaults.WorkerThreads, WorkerThreadsForPG: defaults.WorkerThreadsForPG, WorkerThreadsForQueue: defaults.WorkerThreadsForQueue,
	}
	var err error
	framework.ForeachController(func(controller framework.Controller) { err = errors.Join(err, controller.Initialize(options)) })
	if err != nil {
		return err
	}
	framework.ForeachController(func(controller framework.Controller) { go controller.Run(ctx.Done()) })
	return addVolcanoWebhooks(ctx, env, kube, own)
}

func addVolcanoWebhooks(ctx context.Context, env environment, kube kubernetes.Interface, own volcano.Interface) error {
	defaults := webhookoptions.NewConfig()
	defaults.AddFlags(pflag.NewFlagSet("webhooks", pflag.ContinueOnError))
	defaults.EnabledAdmission = "/jobs/mutate,/jobs/validate,/podgroups/validate,/queues/mutate,/queues/validate,/hypernodes/validate"

	factory := volcanoinformers.NewSharedInformerFactory(own, 0)
	queues := factory.Scheduling().V1beta1().Queues()
	if err := queues.Informer().AddIndexers(cache.Indexers{router.QueueParentIndexName: router.QueueParentIndexFunc}); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return router.ForEachAdmission(defaults, func(service *router.AdmissionService) error {
		if service.Config != nil {
			*service.Config = router.AdmissionServiceConfig{
				KubeClient: kube, VolcanoClient: own, QueueLister: queues.Lister(), QueueInformer: queues.Informer(),
				SchedulerNames: defaults.SchedulerNames, MaxQueueDepth: defaults.MaxQueueDepth,
				EnableQueueAllocatedPodsCheck: defaults.EnableQueueAllocatedPodsCheck, EnableRootQueueProtection: defaults.EnableRootQueueProtection,
			}
		}
		env.webhooks.HandleFunc(service.Path, service.Handler)
		return nil
	})
}
