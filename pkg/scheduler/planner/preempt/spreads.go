package preempt

import (
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/pkg/policy/victim"
	"muster.dev/muster/pkg/scheduler/planner/placement"
)

// addSpreads counts, for each rule of each group, the pods in each domain. Pods that room is held for count too.
func (p *victimProblem) addSpreads() {
	p.obeys, p.countsIn = make([][]int, len(p.groups)), make([][]int, len(p.groups))
	for shape, group := range p.groups {
		for _, rule := range group.check.Spreads {
			index := len(p.problem.Spreads)
			p.problem.Spreads, p.obeys[shape] = append(p.problem.Spreads, p.spreadOf(rule)), append(p.obeys[shape], index)
			for i, c := range p.candidates {
				if rule.Counts(c.Pod) {
					p.problem.Pods[i].CountsIn = append(p.problem.Pods[i].CountsIn, index)
				}
			}
			for other, counted := range p.groups {
				if rule.Counts(counted.members[0].Info) {
					p.countsIn[other] = append(p.countsIn[other], index)
				}
			}
		}
	}
}

func (p *victimProblem) spreadOf(rule placement.SpreadRule) victim.Spread {
	spread, domains := victim.Spread{Slack: rule.Slack}, map[string]int{}
	for _, node := range p.Cluster.Nodes() {
		value, labelled := node.Labels()[rule.Key]
		if !labelled || !rule.Covers(node) {
			spread.DomainOf = append(spread.DomainOf, victim.NoDomain)
			continue
		}
		domain, known := domains[value]
		if !known {
			domain = len(domains)
			domains[value], spread.Counts = domain, append(spread.Counts, 0)
		}
		spread.DomainOf = append(spread.DomainOf, domain)
		spread.Counts[domain] += count(node.Info.Pods, rule.Counts)
	}
	spread.Relative = rule.Relative && len(domains) >= rule.MinDomains
	return spread
}

func count(pods []fwk.PodInfo, counts func(fwk.PodInfo) bool) (sum int64) {
	for _, pod := range pods {
		if counts(pod) {
			sum++
		}
	}
	return sum
}
