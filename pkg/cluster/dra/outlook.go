package dra

import (
	"fmt"
	"maps"
	"slices"
	"unique"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/amount"
	"muster.dev/muster/pkg/policy/packing"
)

// Supply is the physical devices of a node's own that some classes select, in thousandths.
type Supply struct {
	// Held would be free but for holds.
	Total, Free, Held int64
	// Untouched counts those that nothing uses.
	Untouched int
	// Devices counts what is published, partitions included, and Unused those of them that could be had whole.
	Devices, Unused int
}

// SupplyOf is for one class.
func (i *Inventory) SupplyOf(node, class string) Supply {
	h := i.hosts[node]
	if h == nil {
		return Supply{}
	}
	supply, known := h.supplies[class]
	if !known {
		if h.supplies == nil {
			h.supplies = map[string]Supply{}
		}
		supply = h.supply(func(other string) bool { return other == class })
		h.supplies[class] = supply
	}
	return supply
}

// SupplyAmong is for all the classes that counts accepts, by their names. A device that is in several counts once.
func (i *Inventory) SupplyAmong(node string, counts func(v1.ResourceName) bool) Supply {
	h := i.hosts[node]
	if h == nil {
		return Supply{}
	}
	return h.supply(func(class string) bool { return counts(i.NameOf(class)) })
}

// Supplies has a node's devices under the names of their classes. A device counts once under each name.
func (i *Inventory) Supplies(node string) map[v1.ResourceName]Supply {
	h := i.hosts[node]
	if h == nil {
		return nil
	}
	supplies := map[v1.ResourceName]Supply{}
	for class := range i.objects {
		name := i.NameOf(class)
		if supply := h.supply(func(other string) bool { return other == class || i.ResourceOf(other) == name }); supply.Total > 0 {
			supplies[name] = supply
		}
	}
	return supplies
}

func (h *host) supply(counts func(class string) bool) (supply Supply) {
	var boards []*board
	for _, p := range h.pools {
		for _, d := range p.devices {
			if !slices.ContainsFunc(d.classes, counts) {
				continue
			}
			supply.Devices++
			if d.hasRoom(&Take{}) {
				supply.Unused++
			}
			if d.board.counters != nil {
				if slices.Contains(boards, d.board) {
					continue
				}
				boards = append(boards, d.board)
			}
			supply.Total, supply.Free = supply.Total+amount.Whole, supply.Free+d.board.free()
			supply.Held += max(0, amount.Whole-d.board.taken+d.board.held) - d.board.free()
			if d.board.taken == 0 {
				supply.Untouched++
			}
		}
	}
	return supply
}

// Outlook is what a node's own devices say of some claims, by arithmetic. It is never too pessimistic. Do not change it.
type Outlook struct {
	// Lacks, if not empty, is why the node cannot meet them now. Hopeless means that it could not when empty.
	Lacks    string
	Hopeless bool
	// PassedOver counts the preferred alternatives that it cannot meet.
	PassedOver int
	// Devices says how they would be packed, for each resource that the node has.
	Devices []packing.Devices
	// Key is the same for outlooks that are.
	Key unique.Handle[string]
}

// KeyOf is the same for lists of alike specs.
func KeyOf(specs []*Spec) (key string) {
	for _, s := range specs {
		key += fmt.Sprint(len(s.Key), ":", s.Key)
	}
	return key
}

// Outlook is remembered until the node's devices change. key is KeyOf(specs).
func (i *Inventory) Outlook(node, key string, specs []*Spec) *Outlook {
	h := i.hosts[node]
	if h == nil {
		h = &i.noHost
	}
	if h.outlooks[key] == nil {
		if h.outlooks == nil {
			h.outlooks = map[string]*Outlook{}
		}
		o := i.look(node, h.pools, specs)
		o.Key, h.outlooks[key] = unique.Make(fmt.Sprint(o.Lacks, o.Hopeless, o.PassedOver, o.Devices)), o
	}
	return h.outlooks[key]
}

func (i *Inventory) look(node string, pools []*pool, specs []*Spec) *Outlook {
	if lacking := i.lacking(nil, pools, specs, false); lacking != nil {
		o := &Outlook{Lacks: "Insufficient " + string(i.NameOf(lacking[0].DeviceClassName))}
		if never := i.lacking(nil, pools, specs, true); never != nil {
			o.Hopeless, o.Lacks = true, "Insufficient "+string(i.NameOf(never[0].DeviceClassName))
			if int64(i.SupplyOf(node, never[0].DeviceClassName).Devices) >= never[0].fewest() {
				o.Lacks = "node(s) had too few devices that suit the claim's selectors, capacity and tolerations"
			}
		}
		return o
	}
	before, choice := i.Supplies(node), &picker{Inventory: i, pools: pools}
	defer choice.putBack()
	// What only remote devices can meet is left for Allocate.
	for _, s := range specs {
		for _, alternatives := range s.needs {
			choice.passedOver += max(0, slices.IndexFunc(alternatives, func(r *request) bool { return choice.pick(r, &Allocation{}) }))
		}
	}
	o, after := &Outlook{PassedOver: choice.passedOver}, before
	if len(choice.taken) > 0 {
		after = i.Supplies(node)
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		devices := packing.Devices{Resource: name, Total: amount.InUnits(name, before[name].Total), Free: amount.InUnits(name, before[name].Free),
			Untouched: before[name].Untouched, Opened: before[name].Untouched - after[name].Untouched}
		for _, taken := range choice.taken {
			if i.NameOf(taken.take.Class) == name {
				devices.Asked += amount.InUnits(name, taken.take.Share)
				devices.Rest = max(devices.Rest, amount.InUnits(name, taken.board.free()))
				devices.InParts = devices.InParts || taken.take.Share < amount.Whole
			}
		}
		o.Devices = append(o.Devices, devices)
	}
	return o
}
