package swap

import (
	"crypto/rand"
	"crypto/rsa"
	"os"
	"sync"

	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/controlplane"
)

// SigningKey returns one key for all the certificate authorities of this process.
var SigningKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// ReuseCertificate has the API servers share a certificate, which is kept in this process's own TMPDIR.
func ReuseCertificate(opts *options.ServerRunOptions) *options.ServerRunOptions {
	opts.SecureServing.ServerCert.FixtureDirectory = os.TempDir()
	return opts
}

// WithoutOpenAPI has the API server serve no OpenAPI documents. Its validation does not change.
func WithoutOpenAPI(config *controlplane.Config) *controlplane.Config {
	config.ControlPlane.Generic.SkipOpenAPIInstallation = true
	return config
}
