package snapshot

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
)

const pageSize = 2000

// Clients reach one API server.
type Clients struct {
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
}

// Connect makes no request.
func Connect(config *rest.Config) (Clients, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{} // a few lists, each a page at a time
	anyKind, err := dynamic.NewForConfig(config)
	if err != nil {
		return Clients{}, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	kube, err := kubernetes.NewForConfig(config)
	return Clients{Kube: kube, Dynamic: anyKind}, err
}

// Describe puts an error on one line, and says so if the API server was not reached.
func Describe(err error) string {
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("cannot reach the API server (see --kubeconfig and --context): %w", unreachable.Err)
	}
	return strings.Join(strings.Fields(err.Error()), " ")
}

// resource is a client for one kind, whose lists have the type L.
type resource[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// List reads all of a resource's items, of type T, in pages and without their
// managed fields. A resource that the server does not have has no items.
func List[T any, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions) ([]*T, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 1
	var items []*T
	err := pages.EachListItem(ctx, options, func(object runtime.Object) error {
		item, err := itemOf[T](object)
		items = append(items, item)
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return items, err
}

func itemOf[T any](object runtime.Object) (*T, error) {
	item, ok := any(object).(*T)
	if !ok {
		return nil, fmt.Errorf("the server sent a %T in place of a %T", object, item)
	}
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return item, nil
}
