package timelimit

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, "90m": 90 * time.Minute, "1h30m": 90 * time.Minute, "1.5h": 90 * time.Minute, "1H 30M\n": 90 * time.Minute,
		"2d": 2 * day, "1d12h": 36 * time.Hour, "1h0m0s": time.Hour,
		"4:00:00": 4 * time.Hour, "72:00:01": 72*time.Hour + time.Second, "1-12:00:00": 36 * time.Hour,
		"99999999999999999999d": Longest, strings.Repeat("9", 400) + "s": Longest,
	} {
		got, ok := Parse(text)
		assert.True(t, ok, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "480", "4:00", "1-12", "0s", "0:00:00", "-1h", "1m1h", "500ms", "1w", "1,5h", "1:60:00", "h", "forever"} {
		_, ok := Parse(text)
		assert.False(t, ok, text)
	}
}

func TestTheShortestLimitOfAPodHolds(t *testing.T) {
	for _, test := range []struct {
		annotation string
		deadline   *int64
		want       time.Duration
		warns      bool
	}{
		{"", nil, 0, false},
		{"1h", nil, time.Hour, false},
		{"1h", new(int64(60)), time.Minute, false},
		{"1h", new(int64(math.MaxInt64)), time.Hour, false},
		{"60", nil, 0, true},
		{"60", new(int64(60)), time.Minute, true},
	} {
		pod := &v1.Pod{Spec: v1.PodSpec{ActiveDeadlineSeconds: test.deadline}}
		pod.Annotations = map[string]string{v1alpha1.TimeLimitAnnotation: test.annotation}
		limit := OfPod(pod)
		assert.Equal(t, test.want, limit.Duration, "%+v", test)
		assert.Equal(t, test.warns, strings.Contains(limit.Warning, `"60"`), "%+v", test)
	}
}

func TestAnEndIsAWholeSecondAndNeverEarly(t *testing.T) {
	start := time.Unix(1000, 0)
	assert.Equal(t, int64(1060), End(start, time.Minute).Unix())
	assert.Equal(t, int64(1061), End(start.Add(time.Millisecond), time.Minute).Unix())
}
