package quotagate

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
	"muster.dev/muster/pkg/scheduler/watch"
)

// group is a group object of any dialect, without its pods.
type group struct {
	admit.Group
	key gang.Key
	// declared is the group as the scheduler reads it.
	declared *gang.Group
	// reference is what events about it regard.
	reference v1.ObjectReference
}

func (g *Gate) watchGroups(ctx context.Context, kind *dialect.Kind, wake func(namespace string)) <-chan struct{} {
	remove := func(name cache.ObjectName) {
		g.objects.deleteGroup(cache.NewObjectName(name.Namespace, listedName(kind.KeyOf(name))))
		wake(name.Namespace)
	}
	return watch.Optional[unstructured.Unstructured]{
		Client:   g.dynamicClient,
		Resource: kind.Resource,
		Without:  "admitting such groups to ResourceQuotas",
		Set: func(content *unstructured.Unstructured, _ bool) {
			if content.GetDeletionTimestamp() != nil {
				remove(cache.MetaObjectToName(content))
			} else if g.objects.setGroup(groupFrom(kind.Read(content))) {
				wake(content.GetNamespace())
			}
		},
		Delete: remove,
	}.Start(ctx)
}

func groupFrom(object *dialect.Object) group {
	result := group{
		Group: admit.Group{UID: object.UID, Name: listedName(object.Group.Key), Created: object.CreationTimestamp.Time},
		key:   object.Group.Key, declared: object.Group,
		reference: v1.ObjectReference{
			APIVersion: object.Kind.Resource.GroupVersion().String(), Kind: object.Kind.Kind,
			Namespace: object.Namespace, Name: object.Name, UID: object.UID,
		},
	}
	if object.Group.Minimum > 0 && len(object.QuotaNeed) > 0 {
		result.Need, result.Stated = admit.Need(int32(object.Group.Minimum), object.QuotaNeed), admit.Stated(object.QuotaNeed)
		result.Minimum = object.Group.Minimum
	}
	switch {
	case object.Finished:
		result.Outcome = admit.Finished
	case object.Failed:
		result.Outcome = admit.Failed
	}
	return result
}

// listedName is a group's name in the annotation, or "" for a gang that is not
// gated. No label can hold the name of a Volcano group, so it lets no other group's pods in.
func listedName(key gang.Key) string {
	switch key.Source {
	case gang.ByPodGroup:
		return key.Name
	case gang.ByVolcano:
		return "volcano/" + key.Name
	default:
		return ""
	}
}

// groupOf returns the listed name of the group that a pod belongs to, or "".
func groupOf(pod *v1.Pod) string { return listedName(gang.Of(pod).Key) }
