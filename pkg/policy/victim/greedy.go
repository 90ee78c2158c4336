package victim

import "slices"

// placeAll places every member. With onCredit, nodes are opened first as if all
// possible refunds were in, and the quota that is then overdrawn is freed
// afterwards, on whichever nodes that is cheapest.
func (s *state) placeAll(onCredit bool) bool {
	var creditors []int
	for index, pod := range s.Pods {
		if onCredit && len(pod.Quotas) > 0 && !s.isOut[index] {
			creditors = append(creditors, index)
		}
	}
	lend := func(times int64) {
		for _, index := range creditors {
			for _, quota := range s.Pods[index].Quotas {
				s.headroom[quota].add(s.Pods[index].Refund, times)
			}
		}
	}
	lend(1)
	s.onCredit = onCredit
	placed := s.placeShapes()
	s.onCredit = false
	// The victims' refunds were lent already, and stay.
	creditors = slices.DeleteFunc(creditors, func(pod int) bool { return s.isOut[pod] })
	lend(-1)
	return placed && (!onCredit || s.repay(creditors))
}

// placeShapes starts again while its victims may have lowered a floor that earlier members counted on.
func (s *state) placeShapes() bool {
	for {
		mark := len(s.evicted)
		if !s.placeMembers(byEviction) {
			return false
		}
		if !slices.ContainsFunc(s.evicted[mark:], s.lowersFloor) {
			return true
		}
		s.unplaceAll()
	}
}

// repay evicts until no quota that the members draw on is overdrawn.
func (s *state) repay(creditors []int) bool {
	var deficits []deficit
	seen := map[[2]int]bool{}
	for _, at := range s.placed {
		for _, quota := range s.Nodes[at.Node].Quotas {
			for resource, charge := range s.Shapes[at.Shape].Charge {
				if key := [2]int{quota, resource}; charge > 0 && s.headroom[quota][resource] < 0 && !seen[key] {
					seen[key] = true
					deficits = append(deficits, s.quotaDeficit(quota, resource, 0))
				}
			}
		}
	}
	best := s.cheapest(deficits, creditors, nil, nil)
	if best == nil {
		return false
	}
	s.force(best.pods)
	if !slices.ContainsFunc(best.pods, s.lowersFloor) {
		return true
	}
	s.unplaceAll()
	return s.placeShapes()
}
