package dra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// Classes has the DeviceClasses, and the names that their devices are counted under.
type Classes struct {
	objects    map[string]*resourceapi.DeviceClass
	configured map[string]v1.ResourceName
	// serving has the class that provides each extended resource.
	serving map[v1.ResourceName]string
	edited  bool
}

func newClasses() Classes {
	return Classes{objects: map[string]*resourceapi.DeviceClass{}, configured: map[string]v1.ResourceName{}}
}

// SetClass adds or updates a class.
func (c *Classes) SetClass(class *resourceapi.DeviceClass) {
	old := c.objects[class.Name]
	c.objects[class.Name], c.edited = class, c.edited || old == nil || !equality.Semantic.DeepEqual(old.Spec, class.Spec)
}

// DeleteClass forgets a class.
func (c *Classes) DeleteClass(name string) {
	delete(c.objects, name)
	c.edited = true
}

// ChargeClassAs names the resource of a class that declares none.
func (c *Classes) ChargeClassAs(class string, resource v1.ResourceName) error {
	if other, named := c.configured[class]; named && other != resource {
		return fmt.Errorf("the profiles charge device class %q as both %s and %s, but they share one ledger", class, other, resource)
	}
	c.configured[class], c.edited = resource, true
	return nil
}

// settle gives an extended resource to the youngest class that declares it, as Kubernetes does.
func (c *Classes) settle() {
	c.serving, c.edited = map[v1.ResourceName]string{}, false
	for _, class := range slices.SortedFunc(maps.Values(c.objects), func(a, b *resourceapi.DeviceClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	}) {
		c.serving[ImplicitName(class.Name)] = class.Name
		if declared := class.Spec.ExtendedResourceName; declared != nil {
			c.serving[v1.ResourceName(*declared)] = class.Name
		}
	}
}

// ImplicitName is the extended resource that every class has.
func ImplicitName(class string) v1.ResourceName {
	return v1.ResourceName(resourceapi.ResourceDeviceClassPrefix + class)
}

// ClassOfImplicit reverses ImplicitName.
func ClassOfImplicit(name v1.ResourceName) (class string, implicit bool) {
	return strings.CutPrefix(string(name), resourceapi.ResourceDeviceClassPrefix)
}

// ClassServing returns the class whose devices stand in for an extended resource on nodes that have none of it, or "".
func (c *Classes) ClassServing(resource v1.ResourceName) string { return c.serving[resource] }

// ResourceOf is the name that a class declares or is configured with, or "".
func (c *Classes) ResourceOf(class string) v1.ResourceName {
	if object := c.objects[class]; object != nil && ptr.Deref(object.Spec.ExtendedResourceName, "") != "" {
		return v1.ResourceName(*object.Spec.ExtendedResourceName)
	}
	return c.configured[class]
}

// NameOf is a class's resource, or else its implicit name.
func (c *Classes) NameOf(class string) v1.ResourceName {
	return cmp.Or(c.ResourceOf(class), ImplicitName(class))
}

// Nameless lists, in order, the classes that have no resource.
func (c *Classes) Nameless() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.objects)), func(class string) bool { return c.ResourceOf(class) != "" })
}

// classLister shows classes to Kubernetes' allocator.
type classLister map[string]*resourceapi.DeviceClass

func (l classLister) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(l)), nil
}

func (l classLister) Get(name string) (*resourceapi.DeviceClass, error) {
	if class := l[name]; class != nil {
		return class, nil
	}
	return nil, apierrors.NewNotFound(resourceapi.Resource("deviceclasses"), name)
}
