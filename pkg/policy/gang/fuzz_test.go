package gang

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// keyValues reads "key=value;key=value".
func keyValues(text string) map[string]string {
	values := map[string]string{}
	for pair := range strings.SplitSeq(text, ";") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return values
}

func FuzzLabelsAndAnnotations(f *testing.F) {
	f.Add("muster.dev/min-member=4", "muster.dev/start-minimum=-1", true)
	f.Add("muster.dev/min-member=99999999999;scheduling.x-k8s.io/pod-group=other/train", "", false)
	f.Add("muster.dev/min-member=2;a=1;b=2", "muster.dev/gang-by=a, b,a", false)
	f.Add("muster.dev/min-member=\x1b[2J", "muster.dev/gang-by=,\n", false)
	f.Add("pod-group.scheduling.sigs.k8s.io/name=g;pod-group.scheduling.sigs.k8s.io/min-available=0", "", false)
	f.Add("kueue.x-k8s.io/pod-group-name=g", "kueue.x-k8s.io/pod-group-total-count=3;muster.dev/required-topology=a b", true)
	f.Add("muster.dev/preferred-topology=rack", "scheduling.k8s.io/group-name=g;volcano.sh/task-spec=ps;volcano.sh/preemptable=no", true)
	f.Fuzz(func(t *testing.T, labels, annotations string, owned bool) {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "own", Name: "pod", UID: "uid", Labels: keyValues(labels), Annotations: keyValues(annotations)}}
		if owned {
			pod.OwnerReferences = []metav1.OwnerReference{{Name: "job", UID: "job", Controller: new(true)}}
		}
		membership := Of(pod)
		assert.Equal(t, "own", membership.Key.Namespace, "a gang never spans namespaces")
		assert.Equal(t, membership, Of(pod))

		members := slices.Values([]*Member{{Object: pod, Membership: membership, Stage: Waiting}})
		tally := Count(membership.Key, members, nil, &Run{})
		assert.True(t, tally.Problem != "" || tally.Minimum >= 1 && tally.Minimum <= MaxMinimum, "a minimum of %d passes", tally.Minimum)
		assert.Less(t, len(tally.Problem), 1024)
		assert.False(t, strings.ContainsFunc(tally.Problem, unicode.IsControl), "%q is not plain text", tally.Problem)
	})
}
