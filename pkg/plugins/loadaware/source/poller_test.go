package source

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/load"
)

const (
	interval = 15 * time.Second
	maxAge   = time.Minute
)

func newNode(name string, addresses ...string) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.Capacity = v1.ResourceList{v1.ResourceCPU: resource.MustParse("2"), v1.ResourceMemory: resource.MustParse("2Gi")}
	for _, address := range addresses {
		node.Status.Addresses = append(node.Status.Addresses, v1.NodeAddress{Address: address})
	}
	return node
}

func percent(target string, value float64) sample {
	return sample{target: target, series: `{instance="` + target + `"}`, value: value, percent: true, taken: time.Now()}
}

// script gives the same answer for both resources.
type script func(context.Context) answer

func (s script) fetch(ctx context.Context) answers {
	one := s(ctx)
	return answers{one, one}
}

type running struct {
	*Poller
	changes atomic.Int32
	log     ktesting.Buffer
}

// start must be called in a synctest bubble, whose sleeps take no time.
func start(t *testing.T, source script, node *v1.Node) *running {
	logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(0)))
	r := &running{log: logger.GetSink().(ktesting.Underlier).GetBuffer()}
	factory := informers.NewSharedInformerFactory(fake.NewClientset(node), 0)
	r.Poller = NewPoller(Options{
		Source: source, Nodes: factory.Core().V1().Nodes(), Interval: interval, MaxAge: maxAge,
		Profile: t.Name(), Changed: func() { r.changes.Add(1) },
	})
	factory.Start(t.Context().Done())
	go r.Run(klog.NewContext(t.Context(), logger))
	r.AwaitFirstPoll(t.Context())
	return r
}

func count(t *testing.T, kind problem) float64 {
	value, err := testutil.GetGaugeMetricValue(problemCount.WithLabelValues(t.Name(), string(kind)))
	require.NoError(t, err)
	return value
}

func TestSeriesAreMatchedToNodes(t *testing.T) {
	nodes := newDirectory([]*v1.Node{newNode("a", "192.0.2.1", "192.0.2.9", "A.Example", "b"), newNode("b", "2001:db8::1", "192.0.2.9")})
	for target, want := range map[string]string{
		"a": "a", "a:9100": "a", "192.0.2.1": "a", "192.0.2.1:9100": "a", "a.example.:9100": "a",
		"b": "b", "2001:db8::1": "b", "[2001:DB8:0::1]:9100": "b",
		"192.0.2.9:9100": "", "192.0.2.10": "", "": "",
	} {
		got := ""
		if node := nodes.find(target); node != nil {
			got = node.Name
		}
		assert.Equal(t, want, got, target)
	}
}

func TestBadInputGivesNoReadingAndIsLoggedOnce(t *testing.T) {
	aged := func(age time.Duration) []sample {
		s := percent("node", 99)
		s.taken = s.taken.Add(-age)
		return []sample{s}
	}
	for name, test := range map[string]struct {
		answer func() answer
		kind   problem
		logged string
	}{
		"an error":     {func() answer { return answer{err: errors.New("refused at " + time.Now().String())} }, failed, "refused"},
		"nothing":      {func() answer { return answer{} }, empty, "cpu"},
		"NaN":          {func() answer { return answer{samples: []sample{percent("node", math.NaN())}} }, invalid, "NaN"},
		"infinity":     {func() answer { return answer{samples: []sample{percent("node", math.Inf(1))}} }, invalid, "Inf"},
		"negative":     {func() answer { return answer{samples: []sample{percent("node", -50)}} }, invalid, "-50"},
		"bytes":        {func() answer { return answer{samples: []sample{percent("node", 1e9)}} }, invalid, "1e+09"},
		"another node": {func() answer { return answer{samples: []sample{percent("gone:9100", 99)}} }, unmatched, `{instance=\"gone:9100\"}`},
		"old":          {func() answer { return answer{samples: aged(maxAge)} }, stale, "node"},
		"the future":   {func() answer { return answer{samples: aged(-time.Hour)} }, stale, "node"},
		"three series": {func() answer {
			return answer{samples: []sample{percent("node", 99), percent("node:1", 99), percent("node:2", 99)}}
		}, duplicate, "node:2"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := start(t, func(context.Context) answer { return test.answer() }, newNode("node"))
				time.Sleep(10 * interval)
				synctest.Wait()
				assert.Empty(t, p.Readings())
				assert.Zero(t, p.changes.Load())
				assert.Positive(t, count(t, test.kind))
				assert.Equal(t, 1, strings.Count(p.log.String(), messages[test.kind]))
				assert.Contains(t, p.log.String(), test.logged)
			})
		})
	}
}

func TestReadingsOutliveAHungSourceUntilStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hung atomic.Bool
		p := start(t, func(ctx context.Context) answer {
			if hung.Load() {
				<-ctx.Done()
				return answer{err: ctx.Err()}
			}
			return answer{samples: []sample{percent("node", 75)}}
		}, newNode("node"))
		assert.InDelta(t, 1500, p.Readings()["node"][load.CPU].Used, 0)

		hung.Store(true)
		time.Sleep(maxAge - time.Second)
		assert.Len(t, p.Readings(), 1)
		assert.EqualValues(t, 1, p.changes.Load())
		time.Sleep(2 * time.Second)
		assert.Empty(t, p.Readings())
		assert.EqualValues(t, 2, p.changes.Load())

		hung.Store(false)
		time.Sleep(interval)
		assert.Len(t, p.Readings(), 1)
		assert.Zero(t, count(t, failed))
		assert.Contains(t, p.log.String(), "Load can be read again")
	})
}

func TestStartWaitsOnlyBrieflyForASlowSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		p := start(t, func(ctx context.Context) answer {
			<-ctx.Done()
			return answer{err: ctx.Err()}
		}, newNode("node"))
		p.AwaitFirstPoll(t.Context())
		assert.Equal(t, 5*time.Second, time.Since(began))

		time.Sleep(maxAge / 2)
		assert.False(t, p.Settled())
		time.Sleep(maxAge)
		assert.True(t, p.Settled())
	})
}

func TestOnePollAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var polls atomic.Int32
		node := newNode("node")
		node.Annotations = map[string]string{v1alpha1.CPUThresholdAnnotation: "high"}
		p := start(t, func(context.Context) answer {
			polls.Add(1)
			return answer{samples: []sample{percent("node", 10)}}
		}, node)
		time.Sleep(4*interval + time.Second)
		assert.EqualValues(t, 5, polls.Load())
		assert.EqualValues(t, 5, p.changes.Load())
		assert.InDelta(t, 1, count(t, badAnnotation), 0)
		assert.Equal(t, 1, strings.Count(p.log.String(), v1alpha1.CPUThresholdAnnotation))
	})
}
