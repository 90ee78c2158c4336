package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// shippedRights splits the shipped role into one rule for each resource, named like "list,watch queues.muster.dev".
func shippedRights(t *testing.T) (*rbacv1.ClusterRole, map[string]rbacv1.PolicyRule) {
	t.Helper()
	manifest, err := os.ReadFile(filepath.Join(checkout, "manifests", "rbac.yaml"))
	require.NoError(t, err)
	role, rights := &rbacv1.ClusterRole{}, map[string]rbacv1.PolicyRule{}
	document, _, _ := strings.Cut(string(manifest), "\n---\n")
	require.NoError(t, yaml.UnmarshalStrict([]byte(document), role))
	for _, rule := range role.Rules {
		for _, resource := range rule.Resources {
			name := strings.Join(rule.Verbs, ",") + " " + schema.GroupResource{Group: strings.Join(rule.APIGroups, ","), Resource: resource}.String()
			rights[name] = rbacv1.PolicyRule{APIGroups: rule.APIGroups, Resources: []string{resource}, Verbs: rule.Verbs}
		}
	}
	return role, rights
}

func schedulerMay(t *testing.T, c *harness.Cluster, rule rbacv1.PolicyRule) bool {
	t.Helper()
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:kube-scheduler", ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return review.Status.Allowed
}

// The rights are granted one at a time. Each turns on something that did not work before it.
func TestEveryShippedRightIsNeeded(t *testing.T) {
	t.Parallel()
	c := newMigrated(t, harness.Controllers(controlplane.ResourceQuotas, controlplane.Jobs))
	c.Node("n0", with.GPUs(8))
	runs := func(pod string) func() bool { return func() bool { return len(c.Placed(pod)) > 0 } }
	shows := func(resource schema.GroupVersionResource, namespace, name string, path ...string) func() bool {
		return func() bool { return fieldOf(t, c.Cluster, resource, namespace, name, path...) != nil }
	}
	says := func(pod, text string) func() bool {
		return func() bool { return strings.Contains(c.Condition(pod).Message, text) }
	}
	// Each look evicts a new Job from a node of its own.
	requeues := func(edit func(*batchv1.Job)) func() bool {
		return func() bool {
			name := fmt.Sprint("train", len(c.Evicted("")))
			c.Node(name, with.GPUs(1), with.Label("pool", name))
			job := brittleJob(name, 1, with.MinMember(1), with.NodeSelector("pool", name))
			edit(job)
			c.Create(job)
			c.Binds(name, 1)
			c.Pod("over-"+name, with.GPUs(1), with.Priority(10), with.NodeSelector("pool", name))
			c.Binds("over-"+name, 1)
			return c.Sandbox.Evicted(name)[0].Annotations[v1alpha1.RequeuedAnnotation] != ""
		}
	}
	const own = metav1.NamespaceDefault

	steps := []struct {
		right string
		need  func()
		works func() bool
	}{
		{"list,watch podgroups.scheduling.x-k8s.io", func() { c.Gang("gang", 2) }, runs("gang")},
		{"patch podgroups/status.scheduling.x-k8s.io", func() {}, shows(dialect.PodGroups.Resource, own, "gang", "status", "running")},
		{"list,watch queues.muster.dev", func() {
			c.Queue("team")
			c.Pod("queued", with.Queue("team"))
		}, runs("queued")},
		{"patch queues/status.muster.dev", func() {}, shows(v1alpha1.Queues, "", "team", "status", "used")},
		{"list,watch elasticquotas.scheduling.x-k8s.io", func() {
			c.Pod("elastic", with.Namespace("elastic"), with.GPUs(9))
			c.Apply("{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: ElasticQuota, metadata: {name: quota, namespace: elastic}, spec: {max: {nvidia.com/gpu: 1}}}")
		}, says("elastic", "limit 1")},
		{"patch elasticquotas/status.scheduling.x-k8s.io", func() {}, shows(elasticQuotas, "elastic", "quota", "status", "used")},
		{"list,watch queues.scheduling.volcano.sh", func() {
			c.volcanoQueue("lab", "weight: 1")
			c.Pod("lab", with.Annotation("scheduling.volcano.sh/queue-name", "lab"))
		}, runs("lab")},
		{"patch queues/status.scheduling.volcano.sh", func() {}, shows(volcanoQueues, "", "lab", "status", "allocated")},
		{"list,watch podgroups.scheduling.volcano.sh", func() {
			c.volcanoGroup("inline", "minMember: 1")
			c.Pod("inline", with.Annotation("scheduling.k8s.io/group-name", "inline"))
		}, runs("inline")},
		{"patch podgroups.scheduling.volcano.sh", func() {}, shows(volcanoGroups, own, "inline", "status", "phase")},
		{"list,watch hypernodes.topology.volcano.sh", func() {
			c.Apply(hyperNodeCRD)
			c.Apply(hyperNode("leaf", 1, nodesLike("n0")))
			c.volcanoGroup("wired", "minMember: 1, networkTopology: {highestTierAllowed: 1}")
			c.Pod("wired", with.Annotation("scheduling.k8s.io/group-name", "wired"))
		}, runs("wired")},
		{"patch podgroups/status.scheduling.volcano.sh", func() {
			c.Apply(schemalessCRD(volcanoGroups, "PodGroup", "Namespaced", "{status: {}}"))
			c.Until("the status subresource is served", func() bool {
				_, err := c.Dynamic.Resource(volcanoGroups).Namespace(own).Get(t.Context(), "inline", metav1.GetOptions{}, "status")
				return err == nil
			})
			c.volcanoGroup("later", "minMember: 1")
			c.Pod("later", with.Annotation("scheduling.k8s.io/group-name", "later"))
		}, shows(volcanoGroups, own, "later", "status", "phase")},
		{"list,watch jobs.batch", func() {}, requeues(func(*batchv1.Job) {})},
		{"get jobsets.jobset.x-k8s.io", func() {}, requeues(inJobSet(t, c.Cluster, "set", ""))},
		{"list,watch priorityclasses.scheduling.k8s.io", func() {
			c.Apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: allowed}, value: 10}")
			c.Node("taken", with.GPUs(1), with.Label("pool", "taken"))
			c.Pod("resident", with.GPUs(1), with.OnNode("taken"))
			c.volcanoGroup("ranked", "minMember: 1, priorityClassName: allowed")
			c.Pod("ranked", with.GPUs(1), with.NodeSelector("pool", "taken"), with.Annotation("scheduling.k8s.io/group-name", "ranked"))
		}, runs("ranked")},
		{"list,watch resourcequotas", func() {
			c.Quota("capped", "quota", with.Resource("pods", "1"))
			c.Group("half", 2, with.Namespace("capped"))
			c.Pod("half", with.Namespace("capped"), with.Gang("half"))
		}, says("half", "ResourceQuota")},
		{"patch resourcequotas/status", func() { c.Group("next", 1, with.Namespace("capped"), with.CPU("1")) },
			shows(schema.GroupVersionResource{Version: "v1", Resource: "resourcequotas"}, "capped", "quota", "metadata", "annotations", v1alpha1.AdmittedGroupsAnnotation)},
		{"list nodes.metrics.k8s.io", func() {
			hotNode(c.Cluster, "hot", with.Label("pool", "hot"))
			c.Pod("early", with.NodeSelector("pool", "hot"))
		}, func() bool {
			// A pod that is let in is made again, since only a waiting one can say why.
			if len(c.Placed("early")) > 0 {
				c.Remove("early")
				c.Pod("early", with.NodeSelector("pool", "hot"))
			}
			return says("early", "load")()
		}},
		{"patch nodes", func() {}, func() bool { return len(overloadedNodes(t, c.Cluster)) > 0 }},
	}

	role, rights := shippedRights(t)
	role.Rules = nil
	for i, step := range steps {
		rule, shipped := rights[step.right]
		require.True(t, shipped, "%s is not shipped", step.right)
		delete(rights, step.right)
		grant := func(allowed bool) {
			_, err := c.Client.RbacV1().ClusterRoles().Update(t.Context(), role, metav1.UpdateOptions{})
			require.NoError(t, err)
			c.Until(fmt.Sprintf("%s is allowed: %t", step.right, allowed), func() bool { return schedulerMay(t, c.Cluster, rule) == allowed })
		}
		grant(false)
		if i == 0 {
			c.Start(cpuLimit(taintOn), harness.Args("Coscheduling", "groupPriorityClasses: [allowed]"))
		}
		step.need()
		c.Ready()
		c.Stays(harness.Moment, "it does not work without "+step.right, func() bool { return !step.works() })
		role.Rules = append(role.Rules, rule)
		grant(true)
		c.Restart()
		c.Until("it works with "+step.right, step.works)
	}
	assert.Empty(t, rights, "no step needs these rights")
}
