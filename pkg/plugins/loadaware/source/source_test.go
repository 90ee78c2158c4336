package source

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/policy/load"
)

const vector = `{"status":"success","data":{"resultType":"vector","result":[{"metric":{"instance":"a:9100","job":"n"},"value":[1700000000,"42.5"]}]}}`

func serve(t *testing.T, status int, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // The client may hang up.
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func newPrometheus(t *testing.T, settings config.PrometheusSource) Source {
	(&config.LoadAwareArgs{Prometheus: &settings}).Default()
	source, err := NewPrometheus(settings)
	require.NoError(t, err)
	return source
}

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestPrometheusVector(t *testing.T) {
	got := newPrometheus(t, config.PrometheusSource{Address: serve(t, http.StatusOK, vector)}).fetch(t.Context())
	want := answer{samples: []sample{{
		target: "a:9100", series: `{instance="a:9100", job="n"}`, value: 42.5, percent: true, taken: time.Unix(1700000000, 0), window: 2 * time.Minute,
	}}}
	assert.Equal(t, answers{want, want}, got)
}

func TestBadPrometheusRepliesAreErrors(t *testing.T) {
	for want, address := range map[string]string{
		"503":          serve(t, http.StatusServiceUnavailable, "starting"),
		"302":          serve(t, http.StatusFound, ""),
		"parse error":  serve(t, http.StatusBadRequest, `{"status":"error","errorType":"bad_data","error":"parse error"}`),
		"bad_response": serve(t, http.StatusOK, "<html>"),
		"Matrix":       serve(t, http.StatusOK, `{"status":"success","data":{"resultType":"matrix","result":[]}}`),
		"Scalar":       serve(t, http.StatusOK, `{"status":"success","data":{"resultType":"scalar","result":[1,"1"]}}`),
		"busy":         serve(t, http.StatusOK, strings.Replace(vector, "42.5", "busy", 1)),
		"too large":    serve(t, http.StatusOK, vector+strings.Repeat(" ", maxVectorBytes)),
	} {
		got := newPrometheus(t, config.PrometheusSource{Address: address}).fetch(t.Context())
		assert.ErrorContains(t, got[load.CPU].err, "prometheus.cpuQuery")
		assert.ErrorContains(t, got[load.Memory].err, want)
	}
}

func TestPrometheusCredentials(t *testing.T) {
	var authorization atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization.Store(r.Header.Get("Authorization"))
		_, _ = io.WriteString(w, vector)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	certificate, key, err := cert.GenerateSelfSignedCertKey("muster", nil, nil)
	require.NoError(t, err)
	mutual := config.PrometheusTLS{
		CAFile:   file(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		CertFile: file(t, certificate), KeyFile: file(t, key),
	}
	sent := func(source Source) string {
		require.NoError(t, source.fetch(t.Context())[load.CPU].err)
		return authorization.Load().(string)
	}

	secret := file(t, []byte("first\n"))
	bearer := newPrometheus(t, config.PrometheusSource{Address: server.URL, TLS: mutual, BearerTokenFile: secret})
	assert.Equal(t, "Bearer first", sent(bearer))
	require.NoError(t, os.WriteFile(secret, []byte("second"), 0o600))
	assert.Equal(t, "Bearer second", sent(bearer))

	basic := &config.PrometheusBasicAuth{Username: "user", PasswordFile: secret}
	assert.Equal(t, "Basic dXNlcjpzZWNvbmQ=", sent(newPrometheus(t, config.PrometheusSource{Address: server.URL, TLS: mutual, BasicAuth: basic})))

	mutual.CAFile = ""
	assert.ErrorContains(t, newPrometheus(t, config.PrometheusSource{Address: server.URL, TLS: mutual}).fetch(t.Context())[load.CPU].err, "certificate")
	_, err = NewPrometheus(config.PrometheusSource{Address: server.URL, TLS: config.PrometheusTLS{CAFile: secret + ".absent"}})
	assert.ErrorContains(t, err, "prometheus.tls")
}

func TestOneBadNodeMetricsSpoilsNoOther(t *testing.T) {
	source, err := NewMetricsServer(&rest.Config{Host: serve(t, http.StatusOK, `{"items":[
		{"metadata":{"name":"bad"},"timestamp":"2026-01-01T00:00:00Z","usage":{"cpu":"lots"}},
		{"metadata":{"name":"good"},"timestamp":"2026-01-01T00:00:00Z","window":"20.1s","usage":{"cpu":"1500000000n"}}]}`)})
	require.NoError(t, err)
	got := source.fetch(t.Context())
	require.Len(t, got[load.CPU].samples, 2)
	assert.True(t, math.IsNaN(got[load.CPU].samples[0].value))
	assert.InDelta(t, 1500, got[load.CPU].samples[1].value, 0)
	assert.Equal(t, 20100*time.Millisecond, got[load.CPU].samples[1].window)
	assert.True(t, math.IsNaN(got[load.Memory].samples[1].value), "a resource left out is not zero")
}
