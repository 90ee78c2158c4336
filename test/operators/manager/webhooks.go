package main

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	admission "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// installer points webhook configurations at this process.
type installer struct {
	client client.Client
	server *httptest.Server
}

// serveWebhooks installs the webhook configurations of a manifest, and returns once they are in force.
func serveWebhooks(ctx context.Context, env environment, manifest string) error {
	c, err := client.New(env.config, client.Options{})
	if err != nil {
		return err
	}
	in := installer{client: c, server: httptest.NewTLSServer(env.webhooks)}
	text, err := os.ReadFile(manifest)
	if err != nil {
		return err
	}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(string(text))); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return in.await(ctx)
		} else if err != nil {
			return err
		}
		if err := in.install(ctx, &object); err != nil {
			return err
		}
	}
}

// install skips all objects but webhook configurations.
func (in installer) install(ctx context.Context, object *unstructured.Unstructured) error {
	switch object.GetKind() {
	case "MutatingWebhookConfiguration":
		var mutating admission.MutatingWebhookConfiguration
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &mutating); err != nil {
			return err
		}
		for i, hook := range mutating.Webhooks {
			mutating.Webhooks[i].ClientConfig = in.at(*hook.ClientConfig.Service.Path)
		}
		return in.create(ctx, &mutating)
	case "ValidatingWebhookConfiguration":
		var validating admission.ValidatingWebhookConfiguration
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &validating); err != nil {
			return err
		}
		for i, hook := range validating.Webhooks {
			validating.Webhooks[i].ClientConfig = in.at(*hook.ClientConfig.Service.Path)
		}
		return in.create(ctx, &validating)
	}
	return nil
}

// create gives the object a name of its own, since projects use the same ones.
func (in installer) create(ctx context.Context, object client.Object) error {
	object.SetGenerateName(object.GetName() + "-")
	object.SetName("")
	return in.client.Create(ctx, object)
}

func (in installer) at(path string) admission.WebhookClientConfig {
	return admission.WebhookClientConfig{
		URL:      new(in.server.URL + path),
		CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: in.server.Certificate().Raw}),
	}
}

// await adds a last webhook, at a path that is not served. Once that fails a request, the API server knows the earlier ones.
func (in installer) await(ctx context.Context) error {
	const name = "probe.muster.dev"
	probe := &admission.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Webhooks: []admission.MutatingWebhook{{
		Name: name, ClientConfig: in.at("/probe"), AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admission.SideEffectClassNone),
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{name: "true"}},
		Rules: []admission.RuleWithOperations{{
			Operations: []admission.OperationType{admission.Create},
			Rule:       admission.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
		}},
	}}}
	if err := in.create(ctx, probe); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe", Labels: map[string]string{name: "true"}}
		refusal := in.client.Create(ctx, &v1.ConfigMap{ObjectMeta: meta}, client.DryRunAll)
		return refusal != nil && strings.Contains(refusal.Error(), name), nil
	})
	return errors.Join(err, in.client.Delete(ctx, probe))
}
