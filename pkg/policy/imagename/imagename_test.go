package imagename

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var digest = "sha256:" + strings.Repeat("ab", 32)

func withMirrors(t *testing.T) Normalizer {
	normalizer, err := NewNormalizer(map[string][]string{
		"docker.io": {"mirror.gcr.io", "harbor.example:8443/hub"},
		"quay.io":   {"harbor.example:8443/hub/quay"},
	})
	require.NoError(t, err)
	return normalizer
}

func TestPulledName(t *testing.T) {
	normalizer := withMirrors(t)
	for spelling, want := range map[string]string{
		"redis":                            "docker.io/library/redis:latest",
		"library/redis:7":                  "docker.io/library/redis:7",
		"docker.io/redis":                  "docker.io/library/redis:latest",
		"index.docker.io/library/redis":    "docker.io/library/redis:latest",
		"registry-1.docker.io/redis:7":     "docker.io/library/redis:7",
		"pytorch/pytorch:2.4":              "docker.io/pytorch/pytorch:2.4",
		"registry.example:5000/ml/train":   "registry.example:5000/ml/train:latest",
		"Registry.Example/train:RC1":       "registry.example/train:RC1",
		"localhost/train":                  "localhost/train:latest",
		"[2001:db8::1]:5000/train":         "[2001:db8::1]:5000/train:latest",
		"redis@" + digest:                  "docker.io/library/redis@" + digest,
		"redis:7@" + digest:                "docker.io/library/redis@" + digest,
		"mirror.gcr.io/redis":              "docker.io/library/redis:latest",
		"mirror.gcr.io.example/redis":      "mirror.gcr.io.example/redis:latest",
		"harbor.example:8443/hub/a/b:1":    "docker.io/a/b:1",
		"harbor.example:8443/hubble/a:1":   "harbor.example:8443/hubble/a:1",
		"harbor.example:8443/hub/quay/a:1": "quay.io/a:1",
		"":                                 "",
		"Redis":                            "",
		"<none>:<none>":                    "",
		"redis@sha256:short":               "",
		strings.Repeat("a", 300):           "",
	} {
		assert.Equal(t, want, normalizer.Normalize(spelling).Pulled(), spelling)
	}
}

func TestDigestAloneImpliesNoTag(t *testing.T) {
	assert.Empty(t, Normalizer{}.Normalize("redis@"+digest).Tagged)
	assert.Equal(t, "docker.io/library/redis:7", Normalizer{}.Normalize("redis:7@"+digest).Tagged)
}

func TestNormalizingTwiceChangesNothing(t *testing.T) {
	normalizer := withMirrors(t)
	spellings := rapid.StringMatching(`(docker\.io/|INDEX\.docker\.io/|mirror\.gcr\.io/|localhost/|Host/|a\.b:1/)?(library/)?[a-c]{1,2}(/[a-c])?(:[aA1])?(@` + digest + `)?`)
	rapid.Check(t, func(t *rapid.T) {
		once := normalizer.Normalize(spellings.Draw(t, "spelling")).Pulled()
		require.NotEmpty(t, once)
		require.Equal(t, once, normalizer.Normalize(once).Pulled())
	})
}
