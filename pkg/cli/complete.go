package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/gang"
)

// completionTimeout keeps a shell from hanging. A completion that fails offers nothing.
const completionTimeout = 5 * time.Second

func (o *options) completeFlags(root *cobra.Command) {
	for flag, complete := range map[string]cobra.CompletionFunc{
		"output": cobra.FixedCompletions(term.Formats(), cobra.ShellCompDirectiveNoFileComp),
		"context": func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			config, _ := o.kube.ToRawKubeConfigLoader().RawConfig()
			return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
		},
		"namespace": o.completeWith(func(ctx context.Context, s session) (names []string) {
			namespaces, _ := snapshot.List[v1.Namespace](ctx, s.Kube.CoreV1().Namespaces().List, metav1.ListOptions{})
			for _, namespace := range namespaces {
				names = append(names, namespace.Name)
			}
			return names
		}),
	} {
		cobra.CheckErr(root.RegisterFlagCompletionFunc(flag, complete))
	}
}

func (o *options) completeSubject(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return o.completeWith(func(ctx context.Context, s session) (names []string) {
		pods, _ := snapshot.List[v1.Pod](ctx, s.Kube.CoreV1().Pods(s.namespace).List, metav1.ListOptions{})
		for _, pod := range pods {
			names = append(names, pod.Name)
			if gang.Of(pod).Key.Source != gang.Lone {
				names = append(names, "gang/"+gang.Of(pod).Key.Name)
			}
		}
		jobs, _ := snapshot.List[batchv1.Job](ctx, s.Kube.BatchV1().Jobs(s.namespace).List, metav1.ListOptions{})
		for _, job := range jobs {
			names = append(names, "job/"+job.Name)
		}
		return names
	})(cmd, args, typed)
}

func (o *options) completeQueue(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return o.completeWith(func(ctx context.Context, s session) (names []string) {
		queues, _ := snapshot.List[unstructured.Unstructured](ctx, s.Dynamic.Resource(dialect.Queues.Resource).List, metav1.ListOptions{})
		for _, queue := range queues {
			names = append(names, queue.GetName())
		}
		return names
	})(cmd, args, typed)
}

func (o *options) completeWith(list func(context.Context, session) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		s, err := o.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return slices.DeleteFunc(sets.List(sets.New(list(ctx, s)...)), func(name string) bool {
			return !strings.HasPrefix(name, typed) || term.Escape(name) != name
		}), cobra.ShellCompDirectiveNoFileComp
	}
}
