package dra

import (
	"cmp"
	"context"
	"slices"
	"unique"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"muster.dev/muster/pkg/policy/amount"
)

// offer is a device that suits a request, and what the request would take of it. It has no device if a selector failed with err.
type offer struct {
	*device
	take Take
	err  error
}

// offersIn is remembered, because it does not depend on what is in use.
func (i *Inventory) offersIn(p *pool, r *request) []offer {
	offers, known := p.offers[r.key]
	if known {
		return offers
	}
	for _, d := range p.devices {
		if !slices.Contains(d.classes, r.DeviceClassName) {
			continue
		}
		selected, err := i.selects(r.Selectors, d)
		if err != nil {
			offers = []offer{{err: err}}
			break
		}
		if !selected {
			continue
		}
		if f := i.fit(r, d); f.suits {
			take := f.take
			take.Class, take.pool, take.device = r.DeviceClassName, p.id, d.Name
			take.Share = d.shareOf(&take)
			offers = append(offers, offer{device: d, take: take})
		}
	}
	if p.offers == nil {
		p.offers = map[requestKey][]offer{}
	}
	p.offers[r.key] = offers
	return offers
}

func (i *Inventory) selects(selectors []resourceapi.DeviceSelector, d *device) (bool, error) {
	for _, selector := range selectors {
		if selector.CEL == nil {
			return false, nil
		}
		compiled := i.selectors.GetOrCompile(selector.CEL.Expression)
		if compiled.Error != nil {
			return false, compiled.Error
		}
		matches, _, err := compiled.DeviceMatches(context.Background(),
			cel.Device{Driver: d.pool.id.driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity})
		if err != nil || !matches {
			return false, err
		}
	}
	return true, nil
}

// classesOf leaves out a class whose selector fails on the device.
func (i *Inventory) classesOf(d *device) (classes []string) {
	for name, class := range i.objects {
		if selected, _ := i.selects(class.Spec.Selectors, d); selected {
			classes = append(classes, name)
		}
	}
	slices.Sort(classes)
	return classes
}

// fitting is what a request makes of a device's taints and capacity.
type fitting struct {
	suits bool
	take  Take
}

type fittingKey struct {
	request requestKey
	device  unique.Handle[string]
}

// fit asks Kubernetes' allocator, once for all devices that differ only in name and attributes.
// So its rules for tolerations and for rounding capacity are not repeated here.
func (i *Inventory) fit(r *request, d *device) fitting {
	sample := *d.Device
	sample.Name, sample.Attributes, sample.ConsumesCounters = "sample", nil, nil
	sample.NodeName, sample.NodeSelector, sample.AllNodes = nil, nil, nil
	encoded, _ := sample.Marshal()
	key := fittingKey{r.key, unique.Make(d.pool.id.driver + string(encoded))}
	f, known := i.fittings[key]
	if known {
		return f
	}
	one := r.ExactDeviceRequest
	one.Selectors, one.DerivedAttributes, one.AllocationMode, one.Count = nil, nil, resourceapi.DeviceAllocationModeExactCount, 1
	slice := &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{Driver: d.pool.id.driver, AllNodes: new(true),
		Pool: resourceapi.ResourcePool{Name: "sample", ResourceSliceCount: 1}, Devices: []resourceapi.Device{sample}}}
	results, _ := i.allocate(context.Background(), View{Slices: []*resourceapi.ResourceSlice{slice}, State: emptyState()},
		classLister{one.DeviceClassName: {}}, &v1.Node{}, []*Spec{NewSpec(resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "one", Exactly: &one}}})})
	if len(results) == 1 {
		f = fitting{suits: true, take: readTake(results[0].Devices.Results[0])}
	}
	i.fittings[key] = f
	return f
}

// survey is what the whole cluster offers a request.
type survey struct {
	// least is the smallest share that it could take of a device.
	least  int64
	remote bool
	// err is a selector's, if it fails on some device and selects none.
	err error
}

func (i *Inventory) survey(r *request) survey {
	found, known := i.surveys[r.key]
	if known {
		return found
	}
	for _, p := range i.pools {
		for _, o := range i.offersIn(p, r) {
			if o.err != nil {
				if found.err == nil || o.err.Error() < found.err.Error() {
					found.err = o.err
				}
				continue
			}
			found.least, found.remote = min(cmp.Or(found.least, amount.Whole), max(1, o.take.Share)), found.remote || p.node == ""
		}
	}
	switch {
	case found.least > 0:
		found.err = nil
	case r.Capacity != nil:
		found.least = 1 // no device says how large a part that is
	default:
		found.least = amount.Whole
	}
	i.surveys[r.key] = found
	return found
}
