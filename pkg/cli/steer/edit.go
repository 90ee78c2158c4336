// Package steer edits Queues with the caller's own rights: it pauses them, and puts work first.
package steer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/dialect"
)

// Result says what an edit has done.
type Result struct {
	Queue string `json:"queue"`
	// Changed is false if the queue was as asked already.
	Changed bool   `json:"changed"`
	Message string `json:"message"`
}

// Print implements term.Report.
func (r *Result) Print(p *term.Printer) { p.Paragraph(term.Plain, r.Message) }

// controls is the part of a Queue that is edited here. The rest is not parsed, so a queue that is otherwise invalid can still be paused.
type controls struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Spec struct {
		// As a merge patch, nil removes a field.
		Paused *bool    `json:"paused"`
		First  []string `json:"first"`
	} `json:"spec"`
}

func controlsOf(queue *unstructured.Unstructured) (c controls, err error) {
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(queue.Object, &c)
	return c, err
}

func (c *controls) equal(other *controls) bool {
	return ptr.Deref(c.Spec.Paused, false) == ptr.Deref(other.Spec.Paused, false) && slices.Equal(c.Spec.First, other.Spec.First)
}

// edit changes a Queue, and checks that the server has kept the change.
func edit(ctx context.Context, clients snapshot.Clients, name string, change func(*controls)) (changed bool, err error) {
	client := clients.Dynamic.Resource(dialect.Queues.Resource)
	// The scheduler writes a busy queue's status all the time, and each write is a conflict.
	err = retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Jitter: 5}, func() error {
		queue, err := client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		before, err := controlsOf(queue)
		if err != nil {
			return err
		}
		wanted := before
		wanted.Spec.First = slices.Clone(before.Spec.First)
		change(&wanted)
		if changed = !wanted.equal(&before); !changed {
			return nil
		}
		patch, err := json.Marshal(wanted)
		if err != nil {
			return err
		}
		if queue, err = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "kubectl-muster"}); err != nil {
			return err
		}
		if after, err := controlsOf(queue); err != nil || !after.equal(&wanted) {
			return cmp.Or(err, fmt.Errorf("the API server dropped the edit of queue %q, so nothing has changed. Its CRD is too old: apply manifests/crds/muster.dev_queues.yaml of this release", name))
		}
		return nil
	})
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("there is no Queue %q of muster.dev. Volcano's Queues and ElasticQuotas cannot be steered; `kubectl muster queues` lists all", name)
	} else if apierrors.IsForbidden(err) {
		err = fmt.Errorf("this edits the Queue, which takes the rights to get and patch it: %w", err)
	}
	return changed, err
}
