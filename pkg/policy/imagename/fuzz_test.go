package imagename

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func FuzzNames(f *testing.F) {
	f.Add("nginx", "mirror.example")
	f.Add("index.docker.io/library/redis:7@sha256:"+strings.Repeat("a", 64), "mirror.example:5000/hub")
	f.Add("Mirror.example:5000/hub/team/app", "mirror.example:5000/hub")
	f.Add("[::1]:5000/app:", "localhost/")
	f.Fuzz(func(t *testing.T, image, mirror string) {
		var plain Normalizer
		name := plain.Normalize(image)
		if again := plain.Normalize(name.Pulled()); again != (Name{}) { // a name may grow too long to parse
			assert.Equal(t, name.Pulled(), again.Pulled())
		}
		if mirrored, err := NewNormalizer(map[string][]string{"registry.example": {mirror}}); err == nil {
			assert.Equal(t, name == Name{}, mirrored.Normalize(image) == Name{}, "a mirror does not decide what parses")
		}
	})
}
