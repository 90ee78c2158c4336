package source

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusapi "github.com/prometheus/client_golang/api/prometheus/v1"
	httpconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/policy/load"
)

const maxVectorBytes = 16 << 20

type prometheus struct {
	api      prometheusapi.API
	settings config.PrometheusSource
}

// NewPrometheus takes defaulted, valid settings. It reads the files that they
// name again on each request, so secrets can be rotated.
func NewPrometheus(settings config.PrometheusSource) (Source, error) {
	// Redirects stay off: credentials go to the configured address only.
	transport := httpconfig.HTTPClientConfig{
		EnableHTTP2: true,
		ProxyConfig: httpconfig.ProxyConfig{ProxyFromEnvironment: true},
		TLSConfig: httpconfig.TLSConfig{
			CAFile: settings.TLS.CAFile, CertFile: settings.TLS.CertFile, KeyFile: settings.TLS.KeyFile,
			ServerName: settings.TLS.ServerName, InsecureSkipVerify: settings.TLS.InsecureSkipVerify,
		},
	}
	if settings.BearerTokenFile != "" {
		transport.Authorization = &httpconfig.Authorization{Type: "Bearer", CredentialsFile: settings.BearerTokenFile}
	}
	if auth := settings.BasicAuth; auth != nil {
		transport.BasicAuth = &httpconfig.BasicAuth{Username: auth.Username, PasswordFile: auth.PasswordFile}
	}
	httpClient, err := httpconfig.NewClientFromConfig(transport, "muster")
	if err != nil {
		return nil, fmt.Errorf("prometheus.tls: %w", err)
	}
	httpClient.Transport = cappedReplies{httpClient.Transport, maxVectorBytes}
	client, err := api.NewClient(api.Config{Address: settings.Address, Client: httpClient})
	if err != nil {
		return nil, fmt.Errorf("prometheus.address: %w", err)
	}
	return prometheus{prometheusapi.NewAPI(client), settings}, nil
}

func (p prometheus) fetch(ctx context.Context) answers {
	var all answers
	var queries sync.WaitGroup
	queries.Go(func() { all[load.CPU] = p.query(ctx, "cpuQuery", p.settings.CPUQuery) })
	queries.Go(func() { all[load.Memory] = p.query(ctx, "memoryQuery", p.settings.MemoryQuery) })
	queries.Wait()
	return all
}

func (p prometheus) query(ctx context.Context, field, query string) answer {
	value, _, err := p.api.Query(ctx, query, time.Time{}, prometheusapi.WithTimeout(fetchTimeout))
	if err != nil {
		return answer{err: fmt.Errorf("prometheus.%s: %w", field, err)}
	}
	vector, ok := value.(model.Vector)
	if !ok {
		return answer{err: fmt.Errorf("prometheus.%s: want an instant vector, got %T", field, value)}
	}
	samples := make([]sample, 0, len(vector))
	for _, series := range vector {
		if series == nil || series.Histogram != nil {
			continue
		}
		samples = append(samples, sample{
			target: string(series.Metric[model.LabelName(p.settings.NodeLabel)]), series: series.Metric.String(),
			value: float64(series.Value), percent: true, taken: series.Timestamp.Time(), window: p.settings.Window.Duration,
		})
	}
	return answer{samples: samples}
}
