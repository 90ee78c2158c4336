package snapshot

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/cluster/dialect"
)

// declared reads the groups and queues of every dialect that the server has, and its HyperNodes.
func (l *loader) declared(ctx context.Context, o *Objects) error {
	groups, err := l.discovery.ServerGroups()
	if err != nil {
		return err
	}
	// A kind that is not installed is also forbidden to most users, but hides nothing.
	served := map[schema.GroupVersion]bool{}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			served[schema.GroupVersion{Group: group.Name, Version: version.Version}] = true
		}
	}
	for _, kind := range append(slices.Clip(dialect.Kinds), dialect.HyperNodes) {
		if !served[kind.Resource.GroupVersion()] {
			continue
		}
		items, err := l.readKind(ctx, kind)
		sight := Queues
		switch {
		case kind == dialect.HyperNodes:
			sight = HyperNodes
		case kind.IsGroup():
			sight = Groups
		case kind.Namespaced:
			sight = ElasticQuotas
		}
		if !l.installed(kind, err) {
			continue
		}
		if err := l.unlessForbidden(sight, err); err != nil {
			return err
		}
		for _, item := range items {
			if kind == dialect.HyperNodes {
				o.HyperNodes = append(o.HyperNodes, dialect.ReadHyperNode(item))
			} else {
				o.Declared = append(o.Declared, kind.Read(item))
			}
		}
	}
	return nil
}

func (l *loader) readKind(ctx context.Context, kind *dialect.Kind) ([]*unstructured.Unstructured, error) {
	client, name := l.Dynamic.Resource(kind.Resource), kind.Resource.String()
	if !kind.Namespaced {
		return read[unstructured.Unstructured](ctx, l.mirror, name, client)
	}
	return readWidest[unstructured.Unstructured](ctx, l, name, func(namespace string) resource[*unstructured.UnstructuredList] { return client.Namespace(namespace) })
}

// installed asks the server about a kind that could not be listed. Its API group may have only other kinds.
func (l *loader) installed(kind *dialect.Kind, listErr error) bool {
	if listErr == nil {
		return true
	}
	resources, err := l.discovery.ServerResourcesForGroupVersion(kind.Resource.GroupVersion().String())
	if err != nil {
		return true
	}
	for _, resource := range resources.APIResources {
		if resource.Name == kind.Resource.Resource {
			return true
		}
	}
	return false
}

func (s *Snapshot) addDeclared() {
	for _, hyperNode := range s.HyperNodes {
		s.Ledger.Network.SetHyperNode(hyperNode)
	}
	for _, object := range s.Declared {
		if object.Group != nil {
			s.Groups = append(s.Groups, object.Group)
			s.Ledger.SetGroup(object.Group, true)
			continue
		}
		s.Ledger.Quotas.Set(*object.Queue)
		var status v1alpha1.QueueStatus
		if object.Kind == dialect.Queues && json.Unmarshal(object.Status, &status) == nil {
			s.statuses[object.Name] = status
		}
	}
}
