package diagnosis

import (
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
)

// These patterns are the wording of muster 0.1.0, which stored no diagnosis. They never follow later messages.
const legacyQuantity = `(\d{1,20}[a-zA-Z]{0,2})`

var (
	legacyHot       = regexp.MustCompile(`node\(s\) had \w+ load |real load|` + regexp.QuoteMeta(v1alpha1.OverloadedTaint))
	legacyShortfall = regexp.MustCompile(`(?:flavor "([^"]*)" of )?queue "([^"]*)" is short of (\S+): asked ` +
		legacyQuantity + `, used ` + legacyQuantity + `[^,]*, limit ` + legacyQuantity)
)

// fromMessage recovers what it can from a condition that muster 0.1.0 or kube-scheduler wrote.
func fromMessage(reason, message string) *Diagnosis {
	says := func(phrase string) bool { return strings.Contains(message, phrase) }
	d := &Diagnosis{Detail: message, Shortfalls: legacyShortfalls(message)}
	switch {
	case reason == v1alpha1.ReasonWaitingForGang:
		d.Cause = MembersMissing
	case reason == v1alpha1.ReasonWaitingForQueue && says(" is short of "):
		d.Cause = QueueLimit
	case reason == v1alpha1.ReasonWaitingForQueue && says("is StrictFIFO"):
		d.Cause = StrictOrder
	case reason == v1alpha1.ReasonWaitingForQueue:
		d.Cause = QueueRefuses
	case reason == v1.PodReasonSchedulerError:
		d.Cause = SchedulerError
	case reason == v1.PodReasonUnschedulable:
		d.Cause = NoRoom
		d.Nodes = &Nodes{Full: says("Insufficient "), Held: says("held for other waiting work"), Hot: legacyHot.MatchString(message)}
		if says("dryRun is on") {
			d.Preemption = DryRun
		}
	}
	return d
}

func legacyShortfalls(message string) (shortfalls []Shortfall) {
	for _, match := range legacyShortfall.FindAllStringSubmatch(message, -1) {
		name := v1.ResourceName(match[3])
		value := func(text string) int64 {
			parsed, _ := resource.ParseQuantity(text) // a bad suffix counts as 0
			return amount.FromList(v1.ResourceList{name: parsed})[name]
		}
		shortfalls = append(shortfalls, Shortfall{Flavor: match[1], Queue: match[2], Resource: name,
			Asked: value(match[4]), Used: value(match[5]), Limit: value(match[6])})
	}
	return shortfalls
}
