// Package cleanup finds and removes what muster leaves in a cluster, and would go on acting without it.
package cleanup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/policy/load"
)

const (
	ownLabel         = "app.kubernetes.io/name=muster"
	requestsInFlight = 8
)

// Report lists what muster left.
type Report struct {
	Items []Item `json:"items"`

	clients snapshot.Clients
	removed bool
}

// Item is an object of muster's, or its mark on another.
type Item struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Mark is empty if the whole object goes.
	Mark    string `json:"mark,omitempty"`
	Removed bool   `json:"removed"`
	Error   string `json:"error,omitempty"`

	remove func(context.Context) error
}

// Find changes nothing. Pods' annotations are left: they do nothing without muster, and go with their pods.
func Find(ctx context.Context, clients snapshot.Clients) (*Report, error) {
	r := &Report{Items: []Item{}, clients: clients}
	for _, find := range []func(context.Context) error{r.findPolicies, r.findAnnotations, r.findTaints} {
		if err := find(ctx); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *Report) findPolicies(ctx context.Context) error {
	for _, kind := range []string{"MutatingAdmissionPolicyBinding", "MutatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"} {
		plural := strings.Replace(strings.ToLower(kind)+"s", "policys", "policies", 1)
		// Mutating policies have only the beta version before Kubernetes 1.36.
		for _, version := range []string{"v1", "v1beta1"} {
			resource := r.clients.Dynamic.Resource(schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: version, Resource: plural})
			objects, err := snapshot.List[unstructured.Unstructured](ctx, resource.List, metav1.ListOptions{LabelSelector: ownLabel})
			if err != nil {
				return err
			}
			for _, object := range objects {
				r.Items = append(r.Items, Item{Kind: kind, Name: object.GetName(), remove: func(ctx context.Context) error {
					return resource.Delete(ctx, object.GetName(), *metav1.NewPreconditionDeleteOptions(string(object.GetUID())))
				}})
			}
			if len(objects) > 0 {
				break
			}
		}
	}
	return nil
}

func (r *Report) findAnnotations(ctx context.Context) error {
	core := r.clients.Kube.CoreV1()
	quotas, err := snapshot.List[v1.ResourceQuota](ctx, core.ResourceQuotas(metav1.NamespaceAll).List, metav1.ListOptions{})
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null,%q:null}}}`, v1alpha1.AdmittedGroupsAnnotation, v1alpha1.BarredRequestsAnnotation)
	for _, quota := range quotas {
		if metav1.HasAnnotation(quota.ObjectMeta, v1alpha1.AdmittedGroupsAnnotation) {
			r.Items = append(r.Items, Item{Kind: "ResourceQuota", Name: klog.KObj(quota).String(), Mark: "admitted groups", remove: func(ctx context.Context) error {
				_, err := core.ResourceQuotas(quota.Namespace).Patch(ctx, quota.Name, types.MergePatchType, patch, metav1.PatchOptions{})
				return err
			}})
		}
	}
	return err
}

func (r *Report) findTaints(ctx context.Context) error {
	client := r.clients.Kube.CoreV1().Nodes()
	own := func(taint v1.Taint) bool { return taint.Key == v1alpha1.OverloadedTaint }
	nodes, err := snapshot.List[v1.Node](ctx, client.List, metav1.ListOptions{})
	for _, node := range nodes {
		if load.Kept(node) {
			r.Items = append(r.Items, Item{Kind: "Node", Name: node.Name, Mark: "annotations for autoscalers", remove: func(ctx context.Context) error {
				return retry.RetryOnConflict(retry.DefaultRetry, func() error { return r.releaseNode(ctx, node.Name) })
			}})
		}
		if !slices.ContainsFunc(node.Spec.Taints, own) {
			continue
		}
		r.Items = append(r.Items, Item{Kind: "Node", Name: node.Name, Mark: "overload taint", remove: func(ctx context.Context) error {
			// The test keeps the patch from taking another's taint that has moved to this index.
			return retry.OnError(retry.DefaultRetry, apierrors.IsInvalid, func() error {
				current, err := client.Get(ctx, node.Name, metav1.GetOptions{})
				for err == nil && slices.ContainsFunc(current.Spec.Taints, own) {
					patch := fmt.Appendf(nil, `[{"op":"test","path":"/spec/taints/%d/key","value":%q},{"op":"remove","path":"/spec/taints/%[1]d"}]`,
						slices.IndexFunc(current.Spec.Taints, own), v1alpha1.OverloadedTaint)
					current, err = client.Patch(ctx, node.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
				}
				return err
			})
		}})
	}
	return err
}

// releaseNode names the version that it read, so that it takes no annotation that someone has set since.
func (r *Report) releaseNode(ctx context.Context, name string) error {
	client := r.clients.Kube.CoreV1().Nodes()
	node, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil || !load.Kept(node) {
		return err
	}
	annotations, err := json.Marshal(load.Release(node))
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":%s}}`, node.ResourceVersion, annotations)
	_, err = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// Remove goes on past a failure, and notes each item's outcome.
func (r *Report) Remove(ctx context.Context) error {
	r.removed = true
	workqueue.ParallelizeUntil(ctx, requestsInFlight, len(r.Items), func(i int) {
		item := &r.Items[i]
		err := item.remove(ctx)
		item.Removed = err == nil || apierrors.IsNotFound(err)
		if !item.Removed {
			item.Error = err.Error()
		}
	})
	if slices.ContainsFunc(r.Items, func(item Item) bool { return !item.Removed }) {
		return errors.New("not everything was removed")
	}
	return nil
}

// Print implements term.Report.
func (r *Report) Print(p *term.Printer) {
	if len(r.Items) == 0 {
		p.Paragraph(term.Plain, "muster has left no policy, annotation or taint here.")
		return
	}
	table := term.NewTable("KIND", "NAME", "WHAT", "RESULT")
	for _, item := range r.Items {
		result := term.Styled(term.Red, item.Error)
		if item.Removed {
			result = term.Styled(term.Green, "removed")
		}
		table.Add(term.Text(item.Kind), term.Text(item.Name), term.Text(item.Mark), result)
	}
	p.Table(table)
	if !r.removed {
		p.Line()
		p.Paragraph(term.Plain, "Nothing was changed. Stop muster, or it writes its marks again, and then run this with --yes.")
	}
}
