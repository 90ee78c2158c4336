package why

import (
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"muster.dev/muster/apis/v1alpha1"
	"muster.dev/muster/pkg/policy/amount"
)

// This file reads the scheduler's messages, for what no object shows. The integration tests keep the two in step.

func saysShort(said v1.PodCondition) bool {
	return said.Reason == v1alpha1.ReasonWaitingForQueue && strings.Contains(said.Message, " is short of ")
}

func saysStrict(said v1.PodCondition) bool {
	return said.Reason == v1alpha1.ReasonWaitingForQueue && strings.Contains(said.Message, "is StrictFIFO")
}

func saysHeld(said v1.PodCondition) bool {
	return strings.Contains(said.Message, "held for other waiting work")
}

func saysDryRun(said v1.PodCondition) bool { return strings.Contains(said.Message, "dryRun is on") }

func saysFull(said v1.PodCondition) bool { return strings.Contains(said.Message, "Insufficient ") }

var hot = regexp.MustCompile(`node\(s\) had \w+ load |real load|` + regexp.QuoteMeta(v1alpha1.OverloadedTaint))

func saysHot(said v1.PodCondition) bool { return hot.MatchString(said.Message) }

type saidShortfall struct {
	account  string
	resource v1.ResourceName
	by       int64
}

const quantity = `(\d{1,20}[a-zA-Z]{0,2})`

var shortfall = regexp.MustCompile(`((?:flavor "[^"]*" of )?queue "[^"]*") is short of (\S+): asked ` + quantity + `, used ` + quantity + `[^,]*, limit ` + quantity)

func saidShortfalls(said v1.PodCondition) []saidShortfall {
	var shortfalls []saidShortfall
	for _, match := range shortfall.FindAllStringSubmatch(said.Message, -1) {
		name := v1.ResourceName(match[2])
		value := func(text string) int64 {
			parsed, _ := resource.ParseQuantity(text) // a bad suffix counts as 0
			return amount.FromList(v1.ResourceList{name: parsed})[name]
		}
		if by := value(match[3]) + value(match[4]) - value(match[5]); by > 0 {
			shortfalls = append(shortfalls, saidShortfall{strings.ReplaceAll(match[1], `"`, ""), name, by})
		}
	}
	return shortfalls
}
