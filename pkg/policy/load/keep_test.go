package load

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"muster.dev/muster/apis/v1alpha1"
)

func TestKeepAndReleaseTouchOnlyMustersAnnotations(t *testing.T) {
	const record, both = v1alpha1.KeepAnnotation, clusterAutoscalerKeep + "," + karpenterKeep
	type texts = map[string]string
	yes, pool := new("true"), texts{karpenterPool: "default"}
	for name, test := range map[string]struct {
		labels, annotations texts
		keep, release       AnnotationPatch
	}{
		"a plain node": {keep: AnnotationPatch{clusterAutoscalerKeep: yes, record: new(clusterAutoscalerKeep)}},
		"Karpenter's":  {labels: pool, keep: AnnotationPatch{clusterAutoscalerKeep: yes, karpenterKeep: yes, record: new(both)}},
		"kept by an administrator": {labels: pool, annotations: texts{clusterAutoscalerKeep: "true"},
			keep: AnnotationPatch{karpenterKeep: yes, record: new(karpenterKeep)}},
		"opted out": {annotations: texts{clusterAutoscalerKeep: "false"}, keep: AnnotationPatch{}},
		"kept by muster": {labels: pool, annotations: texts{clusterAutoscalerKeep: "true", karpenterKeep: "true", record: both},
			keep: AnnotationPatch{}, release: AnnotationPatch{clusterAutoscalerKeep: nil, karpenterKeep: nil, record: nil}},
		"changed and removed since": {labels: pool, annotations: texts{clusterAutoscalerKeep: "false", record: both},
			keep: AnnotationPatch{}, release: AnnotationPatch{record: nil}},
		"a record that names another annotation": {annotations: texts{clusterAutoscalerKeep: "true", "theirs": "true", record: "theirs"},
			keep: AnnotationPatch{}, release: AnnotationPatch{record: nil}},
	} {
		node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: test.labels, Annotations: test.annotations}}
		assert.Equal(t, test.keep, Keep(node), name)
		assert.Equal(t, test.release, Release(node), name)
	}
}
