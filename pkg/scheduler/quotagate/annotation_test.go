package quotagate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

func encodeSome(admitted, passing, waiting int) string {
	var groups []group
	verdicts := map[types.UID]admit.Verdict{}
	add := func(prefix string, count int, verdict admit.Verdict) {
		for i := range count {
			name := fmt.Sprint(prefix, i)
			groups = append(groups, group{Group: admit.Group{Name: name, UID: types.UID("uid-" + name)}})
			verdicts[types.UID("uid-"+name)] = verdict
		}
	}
	add("in", admitted, admit.Admitted)
	add("free", passing, admit.Passes)
	add("out", waiting, admit.Waits)
	return encode(groups, verdicts)
}

func TestEncode(t *testing.T) {
	assert.Empty(t, encodeSome(0, 0, 1))
	assert.Equal(t, "in0=uid-in0,free0", encodeSome(1, 1, 50_000))
	assert.Equal(t, "*,!out0,in0=uid-in0", encodeSome(1, 50_000, 1))

	cut := encodeSome(1, 50_000, 50_000)
	assert.LessOrEqual(t, len(cut), maxAnnotationBytes)
	items := strings.Split(cut, ",")
	assert.Equal(t, fmt.Sprint("!out", len(items)-2), items[len(items)-1], "half a name would refuse another group")
}

func TestEncodeBarred(t *testing.T) {
	const gpus, class = "requests.nvidia.com/gpu", "gpu.deviceclass.resource.k8s.io/devices"
	groups := []group{{Group: admit.Group{Name: "a", UID: "a"}}, {Group: admit.Group{Name: "b", UID: "b"}}}
	assert.Nil(t, encodeBarred(groups, nil, nil, nil))
	verdicts := map[types.UID]admit.Verdict{"a": admit.Admitted, "b": admit.Paused}
	barred := map[types.UID][]v1.ResourceName{"a": {"limits.cpu", "requests.cpu", class}, "b": {gpus}}
	assert.Equal(t, new("a:claims,a:cpu,a:"+class+",b:nvidia.com/gpu,b:"), encodeBarred(groups, verdicts, barred, []v1.ResourceName{class}))
	assert.Equal(t, "a=a", encode(groups, verdicts), "a policy that reads no bars must refuse a paused group")
}

func TestRecall(t *testing.T) {
	quota := func(name, list string) *v1.ResourceQuota {
		return &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.AdmittedGroupsAnnotation: list}}}
	}
	memory := recall([]*v1.ResourceQuota{quota("p", encodeSome(2, 1, 1)), quota("q", encodeSome(1, 50_000, 1)), quota("r", ",, by hand")})
	assert.Len(t, memory, 2)
	assert.Equal(t, []string{"p", "q"}, slices.Sorted(maps.Keys(memory["uid-in0"].Admissions)))
	assert.Equal(t, []string{"p"}, slices.Sorted(maps.Keys(memory["uid-in1"].Admissions)))
}
