package swap

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	schedulerqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"

	"muster.dev/muster/pkg/app"
)

// assemblyOf finds what muster must know of a test's options. It leaves Build unset.
func assemblyOf(opts []scheduler.Option) (app.Assembly, error) {
	config, err := latest.Default()
	if err != nil {
		return app.Assembly{}, err
	}
	defaults := []scheduler.Option{
		scheduler.WithProfiles(config.Profiles...),
		scheduler.WithPodInitialBackoffSeconds(config.PodInitialBackoffSeconds),
		scheduler.WithPodMaxBackoffSeconds(config.PodMaxBackoffSeconds),
		scheduler.WithPodMaxInUnschedulablePodsDuration(schedulerqueue.DefaultPodMaxInUnschedulablePodsDuration),
	}
	// An option sets a field of a private struct, so only reflection can tell what it says.
	applied := reflect.New(reflect.TypeFor[scheduler.Option]().In(0).Elem())
	for _, option := range slices.Concat(defaults, opts) {
		reflect.ValueOf(option).Call([]reflect.Value{applied})
	}

	assembly := app.Assembly{Config: config}
	var connection *rest.Config
	config.PercentageOfNodesToScore = new(int32)
	err = errors.Join(
		readField(applied, "profiles", &config.Profiles),
		readField(applied, "extenders", &config.Extenders),
		readField(applied, "percentageOfNodesToScore", config.PercentageOfNodesToScore),
		readField(applied, "podInitialBackoffSeconds", &config.PodInitialBackoffSeconds),
		readField(applied, "podMaxBackoffSeconds", &config.PodMaxBackoffSeconds),
		readField(applied, "podMaxInUnschedulablePodsDuration", &assembly.RetryAllAfter),
		readField(applied, "frameworkOutOfTreeRegistry", &assembly.Plugins),
		readField(applied, "kubeConfig", &connection),
	)
	if err != nil {
		return app.Assembly{}, err
	}
	assembly.Dynamic, err = dynamic.NewForConfig(connection)
	return assembly, err
}

// readField copies a private field of the struct that pointer points to.
func readField[T any](pointer reflect.Value, name string, into *T) error {
	field := pointer.Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return fmt.Errorf("kube-scheduler's options have no field %s of type %s", name, reflect.TypeFor[T]())
	}
	*into = *(*T)(field.Addr().UnsafePointer())
	return nil
}
