package quotagate

import (
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/policy/gang"
	"muster.dev/muster/pkg/scheduler/quotagate/admit"
)

// passedOn is what OnVerdict was last told of each of a namespace's groups.
type passedOn map[types.UID]bool

// passOn tells OnVerdict of each change. It follows the write of the quotas' lists, so an operator that is woken finds the policy open.
func (g *Gate) passOn(namespace string, groups []group, decision admit.Decision) {
	if g.OnVerdict == nil {
		return
	}
	before, now := passedOn{}, passedOn{}
	if known, found := g.verdicts.LoadAndDelete(namespace); found {
		before = known.(passedOn)
	}
	for _, each := range groups {
		admitted := true
		for _, verdicts := range decision.Verdicts {
			admitted = admitted && verdicts[each.UID].LetsIn()
		}
		if was, told := before[each.UID]; !told || was != admitted {
			g.OnVerdict(each.key, each.UID, &admitted)
		}
		now[each.UID] = admitted
		delete(before, each.UID)
	}
	for gone := range before {
		g.OnVerdict(gang.Key{}, gone, nil)
	}
	if len(now) > 0 {
		g.verdicts.Store(namespace, now)
	}
}
