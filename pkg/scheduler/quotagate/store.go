package quotagate

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/tools/cache"
)

// store holds the latest quotas and groups. What it returns is read-only.
type store struct {
	mutex  sync.RWMutex
	quotas byNamespace[*v1.ResourceQuota]
	groups byNamespace[group]
}

func newStore() *store {
	return &store{quotas: byNamespace[*v1.ResourceQuota]{}, groups: byNamespace[group]{}}
}

// setQuota ignores what is older than the answer to the gate's own last write.
func (s *store) setQuota(quota *v1.ResourceQuota) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known := s.quotas[quota.Namespace][quota.Name]; known == nil || known.UID != quota.UID || !isOlder(quota, known) {
		s.quotas.set(cache.MetaObjectToName(quota), quota)
	}
}

// quotaWritten takes the answer to a write, so that the write is not repeated
// while the watch catches up.
func (s *store) quotaWritten(quota *v1.ResourceQuota) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known := s.quotas[quota.Namespace][quota.Name]; known != nil && known.UID == quota.UID && isOlder(known, quota) {
		s.quotas.set(cache.MetaObjectToName(quota), quota)
	}
}

func isOlder(a, b *v1.ResourceQuota) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order < 0
}

func (s *store) deleteQuota(name cache.ObjectName) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.quotas.delete(name)
}

// setGroup reports whether anything that a decision reads has changed.
func (s *store) setGroup(g group) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	known := s.groups[g.reference.Namespace][g.Name]
	s.groups.set(cache.NewObjectName(g.reference.Namespace, g.Name), g)
	return known.UID != g.UID || known.Outcome != g.Outcome || !quotav1.Equals(known.Need, g.Need) ||
		!known.Stated.Equal(g.Stated) || !reflect.DeepEqual(known.declared, g.declared)
}

func (s *store) deleteGroup(name cache.ObjectName) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.groups.delete(name)
}

// isGated says whether a namespace's pods can matter to a decision.
func (s *store) isGated(namespace string) bool {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return len(s.quotas[namespace]) > 0 && len(s.groups[namespace]) > 0
}

// namespaces returns those that have a quota.
func (s *store) namespaces() []string {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return slices.Collect(maps.Keys(s.quotas))
}

// quotasIn returns a namespace's quotas by name.
func (s *store) quotasIn(namespace string) []*v1.ResourceQuota {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return slices.SortedFunc(maps.Values(s.quotas[namespace]), func(a, b *v1.ResourceQuota) int {
		return cmp.Compare(a.Name, b.Name)
	})
}

// groupsIn returns a namespace's groups, oldest first.
func (s *store) groupsIn(namespace string) []group {
	s.mutex.RLock()
	groups := slices.Collect(maps.Values(s.groups[namespace]))
	s.mutex.RUnlock()
	slices.SortFunc(groups, func(a, b group) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	return groups
}

type byNamespace[T any] map[string]map[string]T

func (m byNamespace[T]) set(name cache.ObjectName, value T) {
	if m[name.Namespace] == nil {
		m[name.Namespace] = map[string]T{}
	}
	m[name.Namespace][name.Name] = value
}

func (m byNamespace[T]) delete(name cache.ObjectName) {
	delete(m[name.Namespace], name.Name)
	if len(m[name.Namespace]) == 0 {
		delete(m, name.Namespace)
	}
}
