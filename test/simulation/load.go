package simulation

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsapi "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// Usage returns what each node uses now. It answers for metrics-server, in memory.
type Usage func() map[string]v1.ResourceList

// RoundTrip implements http.RoundTripper.
func (u Usage) RoundTrip(*http.Request) (*http.Response, error) {
	var list metricsapi.NodeMetricsList
	for node, usage := range u() {
		list.Items = append(list.Items, metricsapi.NodeMetrics{ObjectMeta: metav1.ObjectMeta{Name: node},
			Timestamp: metav1.Now(), Window: metav1.Duration{Duration: 10 * time.Second}, Usage: usage})
	}
	reply := httptest.NewRecorder()
	err := json.NewEncoder(reply).Encode(list)
	return reply.Result(), err
}
