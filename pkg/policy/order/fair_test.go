package order

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/quota"
	"muster.dev/muster/pkg/sandbox/with"
)

// Each job takes most of the cluster, so one runs at a time and the past alone decides.
func TestAMonthIsSharedByWeight(t *testing.T) {
	weights := map[string]int64{"a": 1, "b": 1, "c": 2}
	for _, longest := range []time.Duration{time.Hour, 4 * time.Hour, 8 * time.Hour} {
		for seed := range uint64(5) {
			t.Run(fmt.Sprint("up to ", longest, " seed ", seed), func(t *testing.T) {
				tree, random, began := quota.NewTree(), rand.New(rand.NewPCG(seed, 0)), time.Unix(1e9, 0)
				tree.AddCapacity(amount.Amounts{with.GPU: 8 * amount.Whole}, 1)
				tree.Meters.Advance(began)
				line := New[string](tree)
				for serial, name := range []string{"a", "b", "c"} {
					tree.Set(quota.Spec{Name: name, Weight: weights[name]})
					line.Enter(name, SortKey{Lane: quota.Lane{Queue: name}, Serial: uint64(serial)})
					line.Ready(name)
				}
				tree.Settle()
				used, total := map[string]float64{}, 0.0
				for now := began; now.Sub(began) < 30*24*time.Hour; {
					name, _ := line.Next()
					gpus, runs := 5+random.Int64N(4), longest/8+time.Duration(random.Int64N(int64(longest*7/8)))
					job := &quota.Charge{Queue: name, Amounts: amount.Amounts{with.GPU: gpus * amount.Whole}}
					tree.Add(job)
					now = now.Add(runs)
					tree.Meters.Advance(now)
					tree.Remove(job)
					line.Ready(name)
					used[name], total = used[name]+float64(gpus)*runs.Seconds(), total+float64(gpus)*runs.Seconds()
				}
				for name, weight := range weights {
					assert.InEpsilon(t, used[name], tree.Meters.GPUSeconds(name), 1e-9)
					assert.InEpsilon(t, float64(weight)/4, used[name]/total, 0.05, "the share of %s", name)
				}
			})
		}
	}
}
