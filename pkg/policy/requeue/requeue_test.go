package requeue

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichJobsAreRequeued(t *testing.T) {
	owner := func(fields string) string { return "metadata: {ownerReferences: [{" + fields + "}]}" }
	rules := func(list string) string { return "spec: {podFailurePolicy: {rules: [" + list + "]}}" }
	on := func(action, status string) string {
		return "{action: " + action + ", onPodConditions: [{type: DisruptionTarget, status: '" + status + "'}]},"
	}
	for _, test := range []struct{ job, objection string }{
		{"{}", ""},
		{owner("apiVersion: batch/v1, kind: CronJob, controller: true"), ""},
		{owner("apiVersion: kubeflow.org/v2beta1, kind: MPIJob, controller: true"), ""},
		{owner("apiVersion: v1, kind: ConfigMap"), ""},
		{owner("apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, controller: true"), "its JobSet decides on restarts"},
		{owner("apiVersion: example.com/v1, kind: CronJob, controller: true"), "its CronJob decides on restarts"},
		{"spec: {managedBy: kubernetes.io/job-controller}", ""},
		{"spec: {managedBy: example.com/other}", "it is managed by example.com/other"},
		{rules(on("Ignore", "True") + on("FailJob", "True")), ""},
		{rules(on("FailJob", "False")), ""},
		{rules("{action: FailJob, onExitCodes: {operator: In, values: [42]}}"), ""},
		{rules(on("Count", "True") + on("Ignore", "True")), "its podFailurePolicy says Count for disruptions"},
		{rules("{action: Ignore, onExitCodes: {operator: In, values: [42]}}," + on("FailIndex", "True")), "its podFailurePolicy says FailIndex for disruptions"},
	} {
		job := &batchv1.Job{}
		require.NoError(t, yaml.UnmarshalStrict([]byte(test.job), job))
		assert.Equal(t, test.objection, Objection(job, nil), test.job)
	}
}

func TestWhichJobSetsJobsAreRequeued(t *testing.T) {
	const decides = "its JobSet decides on restarts"
	policy := func(fields string) string { return "{metadata: {uid: set}, spec: {failurePolicy: " + fields + "}}" }
	owner := func(fields string) string {
		return "metadata: {uid: set, ownerReferences: [{controller: true, " + fields + "}]}"
	}
	for _, test := range []struct{ set, jobSpec, objection string }{
		{policy("null"), "", ""},
		{policy("{maxRestarts: 0, restartStrategy: Recreate}"), "", ""},
		{policy("{maxRestarts: 1}"), "", decides},
		{policy("{rules: [{action: RestartJobSetAndIgnoreMaxRestarts}]}"), "", decides},
		{"metadata: {uid: namesake}", "", decides},
		{owner("apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob"), "", ""},
		{owner("apiVersion: example.com/v1, kind: Wrapper"), "", "its Wrapper decides on restarts"},
		{policy("null"), "managedBy: example.com/other", "it is managed by example.com/other"},
	} {
		job, set := &batchv1.Job{}, &JobSet{}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{spec: {"+test.jobSpec+"}, "+
			"metadata: {ownerReferences: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, uid: set, controller: true}]}}"), job))
		require.NoError(t, yaml.Unmarshal([]byte(test.set), set))
		assert.Equal(t, test.objection, Objection(job, set), test.set)
	}
}

func TestOnlyKubernetesOwnJobsAreJobs(t *testing.T) {
	for version, isJob := range map[string]bool{"batch/v1": true, "batch.volcano.sh/v1alpha1": false} {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: version, Kind: "Job", Controller: new(true)}}}}
		assert.Equal(t, isJob, JobOf(pod) != nil, version)
	}
}
