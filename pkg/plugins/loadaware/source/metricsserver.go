package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	metricsapi "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"muster.dev/muster/pkg/policy/load"
)

// maxNodeMetricsBytes is generous, because each item repeats its node's labels.
const maxNodeMetricsBytes = 128 << 20

type metricsServer struct {
	client rest.Interface
}

// NewMetricsServer reads metrics.k8s.io through the API server. A scheduler
// that was built without a kubeconfig passes nil, and gets no readings.
func NewMetricsServer(kubeconfig *rest.Config) (Source, error) {
	if kubeconfig == nil {
		return metricsServer{}, nil
	}
	kubeconfig = rest.CopyConfig(kubeconfig)
	kubeconfig.ContentType, kubeconfig.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	kubeconfig.WarningHandlerWithContext = rest.NoWarnings{}
	kubeconfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return cappedReplies{next, maxNodeMetricsBytes} })
	client, err := metricsclient.NewForConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	return metricsServer{client.RESTClient()}, nil
}

func (m metricsServer) fetch(ctx context.Context) answers {
	var all answers
	items, err := m.list(ctx)
	if err != nil {
		for r := range all {
			all[r].err = fmt.Errorf("listing nodes.metrics.k8s.io: %w", err)
		}
		return all
	}
	for _, item := range items {
		var node metricsapi.NodeMetrics
		err := json.Unmarshal(item, &node)
		for _, r := range load.Resources {
			value := math.NaN()
			if quantity, ok := node.Usage[r.Name()]; ok && err == nil {
				value = r.Amount(quantity)
			}
			all[r].samples = append(all[r].samples, sample{
				target: node.Name, series: node.Name, value: value, taken: node.Timestamp.Time, window: node.Window.Duration,
			})
		}
	}
	return all
}

// list leaves the items undecoded, so that a bad one spoils no other.
func (m metricsServer) list(ctx context.Context) ([]json.RawMessage, error) {
	if m.client == nil {
		return nil, errors.New("the scheduler has no kubeconfig")
	}
	body, err := m.client.Get().Resource("nodes").MaxRetries(0).Stream(ctx)
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	err = json.NewDecoder(body).Decode(&list)
	return list.Items, errors.Join(err, body.Close())
}
