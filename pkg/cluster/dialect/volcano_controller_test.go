package dialect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/pkg/sandbox/with"
)

func TestWhichPodsAwaitAGroup(t *testing.T) {
	for name, test := range map[string]struct {
		own, owners string
		option      with.PodOption
		waits       bool
	}{
		"no minimum":           {},
		"its own":              {own: "2", waits: true},
		"its owner's":          {owners: "2", waits: true},
		"its owner's wins":     {own: "2", owners: "1"},
		"one":                  {own: "1"},
		"negative":             {own: "-3"},
		"no number":            {own: "three"},
		"too large to be read": {own: "9999999999"},
		"another scheduler":    {own: "2", option: with.Scheduler("muster")},
		"it has its group":     {own: "2", option: with.Annotation("scheduling.k8s.io/group-name", "g")},
		"a gang by label":      {own: "2", option: with.MinMember(2)},
	} {
		options := []with.PodOption{with.Scheduler(volcanoScheduler), with.Owner("ReplicaSet", "serve"), with.Annotation(VolcanoMinMember, test.own)}
		if test.option != nil {
			options = append(options, test.option)
		}
		why := AwaitedGroup(with.NewPod("pod", options...), func(metav1.OwnerReference) string { return test.owners })
		assert.Equal(t, test.waits, why != "", "%s: %s", name, why)
	}
}
