package quotagate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

func FuzzAnnotation(f *testing.F) {
	for _, list := range []string{"", "a=uid-a,b", "*,!c,a=uid-a", "=,==,,a=", "a=uid,b=uid"} {
		f.Add(list)
	}
	recallOne := func(list string) admit.Memory {
		return recall([]*v1.ResourceQuota{{ObjectMeta: metav1.ObjectMeta{Name: "quota", Annotations: map[string]string{v1alpha1.AdmittedGroupsAnnotation: list}}}})
	}
	f.Fuzz(func(t *testing.T, list string) {
		if len(list) > maxAnnotationBytes/4 {
			t.Skip()
		}
		memory := recallOne(list)
		groups, verdicts := []group{}, map[types.UID]admit.Verdict{}
		for uid := range memory {
			assert.Contains(t, list+",", uidMark+string(uid)+",")
			groups, verdicts[uid] = append(groups, group{Group: admit.Group{Name: "g", UID: uid}}), admit.Admitted
		}
		assert.LessOrEqual(t, len(memory), strings.Count(list, uidMark))
		assert.Equal(t, memory, recallOne(encode(groups, verdicts)), "the next leader recalls the same")
	})
}
