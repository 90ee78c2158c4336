package dra

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

type poolID struct{ driver, name string }

// pool is the devices that one driver publishes together.
type pool struct {
	id        poolID
	published map[string]*resourceapi.ResourceSlice
	// takes counts how often each is in force. They outlast the devices that they name.
	takes map[*Take]int

	// The rest is made by rebuild. It is empty while some slices of the newest generation are missing.
	slices  []*resourceapi.ResourceSlice
	devices []*device
	byName  map[string]*device
	reaches []*reach
	// node is the only one that reaches the devices, or "".
	node   string
	offers map[requestKey][]offer
}

// reach is the nodes that can use a device. Equal ones have the same key.
type reach struct {
	key, node string
	selector  *nodeaffinity.LazyErrorNodeSelector
}

func (r *reach) includes(node *v1.Node) bool {
	if r.selector != nil {
		matches, _ := r.selector.Match(node) // a selector that is invalid matches nothing
		return matches
	}
	return r.node == "" || r.node == node.Name
}

func newReach(node string, selector *v1.NodeSelector) *reach {
	if selector != nil {
		return &reach{key: selector.String(), selector: nodeaffinity.NewLazyErrorNodeSelector(selector)}
	}
	return &reach{key: node, node: node}
}

func (p *pool) rebuild(classesOf func(*device) []string) {
	p.slices, p.devices, p.byName, p.reaches, p.node, p.offers = p.newestGeneration(), nil, map[string]*device{}, nil, "", nil
	counterSets := map[string]*board{}
	for _, slice := range p.slices {
		for _, set := range slice.Spec.SharedCounters {
			counterSets[set.Name] = newCounterSet(set)
		}
	}
	for _, slice := range p.slices {
		for i := range slice.Spec.Devices {
			d := newDevice(p, &slice.Spec.Devices[i], counterSets)
			// Kubernetes allocates nothing from a pool that is invalid.
			if d == nil || p.byName[d.Name] != nil {
				p.slices, p.devices, p.byName, p.reaches = nil, nil, nil, nil
				return
			}
			d.reach, d.classes = p.reachOf(slice, d), classesOf(d)
			p.devices, p.byName[d.Name] = append(p.devices, d), d
		}
	}
	if len(p.reaches) == 1 {
		p.node = p.reaches[0].node
	}
	for take, times := range p.takes {
		if d := p.byName[take.device]; d != nil {
			take.Share = d.shareOf(take)
			d.use(take, times)
		}
	}
}

func (p *pool) newestGeneration() (newest []*resourceapi.ResourceSlice) {
	for _, name := range slices.Sorted(maps.Keys(p.published)) {
		switch slice := p.published[name]; {
		case len(newest) == 0 || slice.Spec.Pool.Generation > newest[0].Spec.Pool.Generation:
			newest = []*resourceapi.ResourceSlice{slice}
		case slice.Spec.Pool.Generation == newest[0].Spec.Pool.Generation:
			newest = append(newest, slice)
		}
	}
	if len(newest) == 0 || int64(len(newest)) != newest[0].Spec.Pool.ResourceSliceCount {
		return nil
	}
	return newest
}

func (p *pool) reachOf(slice *resourceapi.ResourceSlice, d *device) *reach {
	own := newReach(ptr.Deref(slice.Spec.NodeName, ""), slice.Spec.NodeSelector)
	if ptr.Deref(slice.Spec.PerDeviceNodeSelection, false) {
		own = newReach(ptr.Deref(d.NodeName, ""), d.NodeSelector)
	}
	if at := slices.IndexFunc(p.reaches, func(other *reach) bool { return other.key == own.key }); at >= 0 {
		return p.reaches[at]
	}
	p.reaches = append(p.reaches, own)
	return own
}

func (p *pool) use(take *Take, times int) {
	if p.takes[take] += times; p.takes[take] == 0 {
		delete(p.takes, take)
	}
	if d := p.byName[take.device]; d != nil {
		if times > 0 && p.takes[take] == times {
			take.Share = d.shareOf(take)
		}
		d.use(take, times)
	}
}
