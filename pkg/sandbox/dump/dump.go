// Package dump reads Kubernetes objects from files as people have them. It knows no client.
package dump

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is an object and where it was read.
type Object struct {
	*unstructured.Unstructured
	// Origin reads like "pods.yaml: document 2, item 7".
	Origin string
}

// Errorf names the object and its place in front of a cause.
func (o Object) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s %q: %w", o.Origin, o.GetKind(), o.GetName(), fmt.Errorf(format, args...))
}

// Read returns the objects of a file in order, with lists unpacked and managed fields dropped.
func Read(name string, content []byte) ([]Object, error) {
	text, err := toUTF8(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var objects []Object
	number := 0
	for document, err := range documents(text) {
		number++
		origin := fmt.Sprintf("%s: document %d", name, number)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		if objects, err = unpack(objects, document, origin, runtime.TypeMeta{}); err != nil {
			return nil, err
		}
	}
	if number == 0 {
		return nil, fmt.Errorf("%s: the file has no document", name)
	}
	return objects, nil
}

// unpack adds an object, or those of a list. implied is the type of items that do not give their own.
func unpack(objects []Object, document json.RawMessage, origin string, implied runtime.TypeMeta) ([]Object, error) {
	var head struct {
		runtime.TypeMeta `json:",inline"`
		Items            json.RawMessage `json:"items"`
	}
	var err error
	switch document = bytes.TrimSpace(document); document[0] {
	case '[':
		head.Items = document
	case '{':
		err = kjson.Unmarshal(document, &head)
	default:
		err = fmt.Errorf("%.40s is text, not an object: use kubectl's -o yaml or -o json", document)
	}
	// kubectl writes a list's kind last, so a list without one was cut short.
	isList := document[0] == '[' || head.Items != nil && strings.HasSuffix(head.Kind, "List")
	var items []json.RawMessage
	if err == nil && isList {
		err = json.Unmarshal(head.Items, &items)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	if !isList {
		object, err := decode(document, origin, implied)
		return append(objects, object), err
	}
	// The API server's own lists, such as a PodList, leave the kind off their items.
	implied = runtime.TypeMeta{APIVersion: head.APIVersion, Kind: strings.TrimSuffix(head.Kind, "List")}
	for i, item := range items {
		if objects, err = unpack(objects, item, fmt.Sprintf("%s, item %d", origin, i+1), implied); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func decode(document json.RawMessage, origin string, implied runtime.TypeMeta) (Object, error) {
	object := Object{Unstructured: &unstructured.Unstructured{}, Origin: origin}
	err := kjson.Unmarshal(document, &object.Object)
	if err == nil && object.GetKind() == "" && implied.Kind != "" {
		object.SetGroupVersionKind(implied.GroupVersionKind())
	}
	switch {
	case err != nil:
	case object.GetKind() == "":
		err = errors.New("it has no kind; is the file cut short?")
	case object.GetAPIVersion() == "":
		err = fmt.Errorf("the %s has no apiVersion", object.GetKind())
	}
	if err != nil {
		return object, fmt.Errorf("%s: %w", origin, err)
	}
	object.SetManagedFields(nil)
	// A field of the wrong type would otherwise be read as absent.
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil {
		typed = &metav1.PartialObjectMetadata{}
	}
	if err := kjson.Unmarshal(document, typed); err != nil {
		return object, object.Errorf("%w", err)
	}
	return object, nil
}
