package load

import (
	"math"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func FuzzNodeAnnotations(f *testing.F) {
	for _, value := range []string{"80", "80%", "off", "500m", "2Gi", "NaN", "0x1p6", "-1", "1e999999999", "99999999999999999999999Pi", "\x1b[2J"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		const capacity = 1000
		profile := Limit{Reason: "the profile's", percent: 50}
		for i, override := range overrides {
			node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{override.annotation: value}}}
			limits, errs := Limits{profile, profile, profile, profile}.On(node)
			assert.Equal(t, len(errs) > 0, limits[i] == profile, "it changes the limit unless it is refused")
			ceiling := limits[i].Ceiling(capacity)
			assert.True(t, ceiling <= capacity && !math.IsInf(ceiling, 0), "the ceiling is %g", ceiling)
			for _, err := range errs {
				assert.ErrorContains(t, err, override.annotation)
				assert.Less(t, len(err.Error()), 1024)
				assert.False(t, strings.ContainsFunc(err.Error(), unicode.IsControl), "%q is not plain text", err)
			}
		}
	})
}
