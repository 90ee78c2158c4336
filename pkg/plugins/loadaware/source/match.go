package source

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/load"
)

// A value outside these shares of capacity is in the wrong unit. The lower one
// allows for rounding, the upper for queries such as load average by core.
const (
	minShare = -0.01
	maxShare = 10
)

// directory finds a node by name or address. An address that several nodes have maps to nil.
type directory map[string]*v1.Node

func newDirectory(nodes []*v1.Node) directory {
	d := make(directory, 2*len(nodes))
	for _, node := range nodes {
		for _, address := range node.Status.Addresses {
			host := canonicalHost(address.Address)
			if other, taken := d[host]; taken && other != node {
				d[host] = nil
			} else if host != "" {
				d[host] = node
			}
		}
	}
	for _, node := range nodes {
		d[node.Name] = node
	}
	return d
}

func (d directory) find(target string) *v1.Node {
	if host, _, err := net.SplitHostPort(target); err == nil {
		target = host
	}
	return d[canonicalHost(target)]
}

func canonicalHost(host string) string {
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ip.Unmap().String()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// match returns one resource's readings by node, and notes the samples that give none.
func (d directory) match(resource load.Resource, samples []sample, found problems) map[string]load.Reading {
	readings := make(map[string]load.Reading, len(samples))
	seen := make(map[string]string, len(samples))
	for _, s := range samples {
		node := d.find(s.target)
		if node == nil {
			found.add(unmatched, s.series, "")
			continue
		}
		if first, twice := seen[node.Name]; twice {
			delete(readings, node.Name)
			found.add(duplicate, node.Name, first+" and "+s.series)
			continue
		}
		seen[node.Name] = s.series

		capacity := resource.Capacity(node)
		used := s.value
		if s.percent {
			used = s.value * capacity / 100
		}
		if math.IsNaN(used) || used < minShare*capacity || used > maxShare*capacity {
			found.add(invalid, node.Name, fmt.Sprintf("%s is %g", resource.Name(), s.value))
			continue
		}
		readings[node.Name] = load.Reading{Used: max(used, 0), Taken: s.taken, Window: max(s.window, 0)}
	}
	return readings
}
