package harness

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

// Tenant returns the kubeconfig of a user who may list pods, groups and events in the default namespace.
// With viewer, the user also has muster-viewer.
func (c *Cluster) Tenant(name string, viewer bool) string {
	c.t.Helper()
	meta := metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name, Namespace: meta.Namespace}}
	c.Create(&v1.ServiceAccount{ObjectMeta: meta},
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"", "scheduling.x-k8s.io"}, Resources: []string{"pods", "podgroups", "events"}, Verbs: []string{"list"}}}},
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}})
	needed := []authorizationv1.ResourceAttributes{{Namespace: meta.Namespace, Verb: "list", Resource: "pods"}}
	if viewer {
		c.Create(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "muster-viewer"}})
		needed = append(needed, authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"})
	}
	for _, right := range needed {
		c.Until("the role is in force", func() bool {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: serviceaccount.MakeUsername(meta.Namespace, name), ResourceAttributes: &right}}
			c.Create(review)
			return review.Status.Allowed
		})
	}
	kubeconfig, err := c.Sandbox.ServiceAccountKubeconfig(c.t.Context(), meta.Namespace, name)
	require.NoError(c.t, err)
	return kubeconfig
}
