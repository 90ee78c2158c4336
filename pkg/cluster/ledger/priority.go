package ledger

import (
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/policy/gang"
)

// PriorityClasses gives groups the priority that they name, where the administrator allows that.
type PriorityClasses struct {
	ledger  *Ledger
	allowed sets.Set[string]
	classes map[string]priorityClass
}

type priorityClass struct {
	value                        int32
	globalDefault, neverPreempts bool
}

// Allow lets groups name these classes. Call it before the first group is added.
func (c *PriorityClasses) Allow(names ...string) { c.allowed.Insert(names...) }

// Used is false if no group may name any class, so that none need be watched.
func (c *PriorityClasses) Used() bool { return c.allowed.Len() > 0 }

// Set adds or updates a class.
func (c *PriorityClasses) Set(object *schedulingv1.PriorityClass) {
	class := priorityClass{object.Value, object.GlobalDefault, ptr.Deref(object.PreemptionPolicy, "") == v1.PreemptNever}
	if old, known := c.classes[object.Name]; !known || old != class {
		c.classes[object.Name] = class
		c.regroup()
	}
}

// Delete forgets a class.
func (c *PriorityClasses) Delete(name string) {
	delete(c.classes, name)
	c.regroup()
}

func (c *PriorityClasses) regroup() {
	for key, entry := range c.ledger.groups {
		if entry.declared != nil && c.allowed.Has(entry.declared.PriorityClass) {
			c.ledger.regroup(key, entry.declared)
		}
	}
}

// resolve returns a group, which may be nil, with what its class means.
func (c *PriorityClasses) resolve(declared *gang.Group) *gang.Group {
	if declared == nil || !c.allowed.Has(declared.PriorityClass) {
		return declared
	}
	class, known := c.classes[declared.PriorityClass]
	if !known {
		return declared
	}
	group := *declared
	group.Priority, group.NeverPreempts = &class.value, group.NeverPreempts || class.neverPreempts
	return &group
}

// leftToGroup reports whether the pod has chosen no class of its own.
func (c *PriorityClasses) leftToGroup(pod *v1.Pod) bool {
	return pod.Spec.PriorityClassName == "" || c.classes[pod.Spec.PriorityClassName].globalDefault
}

// Ignored says why the class of the workload's group does not count. It is empty if it does, or if all members name it themselves.
func (c *PriorityClasses) Ignored(w *Workload) string {
	group := w.Group
	if group == nil || group.PriorityClass == "" || group.Priority != nil {
		return ""
	}
	for pod := range w.Pods {
		switch {
		case pod.Stage >= gang.Leaving || pod.Object.Spec.PriorityClassName == group.PriorityClass:
		case c.allowed.Has(group.PriorityClass):
			return "no such PriorityClass exists, or the scheduler may not list it"
		default:
			return "the scheduler's groupPriorityClasses does not list it"
		}
	}
	return ""
}

// prioritize gives a pod the priority of its group, which may be nil.
func (l *Ledger) prioritize(pod *Pod, group *gang.Group) {
	l.countPriority(pod, -1)
	pod.GroupPriority = nil
	if group != nil && l.PriorityClasses.leftToGroup(pod.Object) {
		pod.GroupPriority = group.Priority
	}
	l.countPriority(pod, 1)
}

func (l *Ledger) countPriority(pod *Pod, change int) {
	if pod.Node == "" {
		return
	}
	priority := pod.Priority()
	l.priorities[priority] += change
	if l.priorities[priority] == 0 {
		delete(l.priorities, priority)
	}
}
