package preflight

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/yaml"
	baseversion "k8s.io/component-base/version"

	"muster.dev/muster/manifests"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
)

// emulatedReleases is how far back kube-scheduler's --emulated-version reaches.
const emulatedReleases = 3

// schedulerRights are some of kube-scheduler's own, without which nothing works.
var schedulerRights = []rbacv1.PolicyRule{
	{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"watch", "delete"}},
	{APIGroups: []string{""}, Resources: []string{"pods/binding"}, Verbs: []string{"create"}},
	{APIGroups: []string{""}, Resources: []string{"pods/status"}, Verbs: []string{"patch"}},
}

func (r *Report) checkServer(clients snapshot.Clients) error {
	info, err := clients.Kube.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	// An API server that emulates an older release has only that one's APIs.
	release := info.Major + "." + info.Minor
	if info.EmulationMinor != "" {
		release = info.EmulationMajor + "." + info.EmulationMinor
	}
	level, text := judgeVersion(release, baseversion.DefaultKubeBinaryVersion)
	r.add(level, "Version", "%s", text)

	groups, err := clients.Kube.Discovery().ServerGroups()
	if err != nil {
		return err
	}
	for _, api := range []struct{ group, without string }{
		{"muster.dev", "muster's CRDs are not installed, so there are no Queues: apply manifests/crds/muster.dev_queues.yaml"},
		{"metrics.k8s.io", "there is no metrics-server, so LoadAware does nothing unless it is given a Prometheus"},
	} {
		if slices.ContainsFunc(groups.Groups, func(group metav1.APIGroup) bool { return group.Name == api.group }) {
			r.add(OK, "APIs", "%s is served", api.group)
		} else {
			r.add(Warn, "APIs", "%s", api.without)
		}
	}
	return nil
}

// judgeVersion follows Kubernetes' skew policy: a scheduler is no newer than the API server, and at most one release older.
func judgeVersion(release, built string) (Level, string) {
	server, err := version.ParseGeneric(release)
	if err != nil {
		return Warn, fmt.Sprintf("the API server's version, %q, cannot be read; muster is kube-scheduler %s", release, built)
	}
	text := fmt.Sprintf("the API server is %s, and muster is kube-scheduler %s", server, built)
	switch behind := int(version.MustParseGeneric(built).Minor()) - int(server.Minor()); {
	case behind > emulatedReleases:
		return Fail, fmt.Sprintf("%s, which can emulate only %d releases back", text, emulatedReleases)
	case behind > 0:
		return OK, fmt.Sprintf("%s, which will emulate %s", text, server)
	case behind < -1:
		return Warn, text + ": Kubernetes supports a scheduler that is at most one release older"
	default:
		return OK, text
	}
}

func (r *Report) checkRights(ctx context.Context, clients snapshot.Clients, user string) error {
	manifest, err := manifests.FS.ReadFile("rbac.yaml")
	if err != nil {
		return err
	}
	var role rbacv1.ClusterRole
	if err := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)).Decode(&role); err != nil {
		return err
	}
	basic, err := lacking(ctx, clients, user, schedulerRights)
	var extra []string
	if err == nil {
		extra, err = lacking(ctx, clients, user, role.Rules)
	}
	switch {
	case apierrors.IsForbidden(err):
		r.add(Warn, "Rights", "not checked: you may not create SubjectAccessReviews")
	case err != nil:
		return err
	case len(basic) > 0:
		r.add(Fail, "Rights", "%s may not %s, as any scheduler must. The Helm chart makes an account that may", user, term.List(basic))
	case len(extra) > 0:
		r.add(Warn, "Rights", "%s may not %s, so features would be off: apply manifests/rbac.yaml, or use the Helm chart", user, term.List(extra))
	default:
		r.add(OK, "Rights", "%s has all that muster needs", user)
	}
	return nil
}

// lacking returns the rights that the user does not have, like "list queues.muster.dev".
func lacking(ctx context.Context, clients snapshot.Clients, user string, rules []rbacv1.PolicyRule) ([]string, error) {
	groups := []string{"system:authenticated"}
	if account, ok := strings.CutPrefix(user, "system:serviceaccount:"); ok {
		namespace, _, _ := strings.Cut(account, ":")
		groups = append(groups, "system:serviceaccounts", "system:serviceaccounts:"+namespace)
	}
	var lacks []string
	for _, rule := range rules {
		for _, right := range rightsOf(rule) {
			review, err := clients.Kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: groups, ResourceAttributes: &right},
			}, metav1.CreateOptions{})
			if err != nil {
				return nil, err
			}
			if !review.Status.Allowed {
				name := schema.GroupResource{Group: right.Group, Resource: right.Resource}.String() + "/" + right.Subresource
				lacks = append(lacks, right.Verb+" "+strings.TrimSuffix(name, "/"))
			}
		}
	}
	return lacks, nil
}

func rightsOf(rule rbacv1.PolicyRule) []authorizationv1.ResourceAttributes {
	var rights []authorizationv1.ResourceAttributes
	for _, group := range rule.APIGroups {
		for _, path := range rule.Resources {
			resource, subresource, _ := strings.Cut(path, "/")
			for _, verb := range rule.Verbs {
				rights = append(rights, authorizationv1.ResourceAttributes{Verb: verb, Group: group, Resource: resource, Subresource: subresource})
			}
		}
	}
	return rights
}
