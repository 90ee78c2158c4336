package dialect

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"muster.dev/muster/pkg/policy/topology"
)

// HyperNodes is Volcano's HyperNode. It is no group or queue, so it is not among the Kinds, and ReadHyperNode reads it.
var HyperNodes = &Kind{
	Resource: schema.GroupVersionResource{Group: "topology.volcano.sh", Version: "v1alpha1", Resource: "hypernodes"}, Kind: "HyperNode",
	Without: "Volcano's HyperNodes, so a gang with a hard networkTopology waits",
}

type hyperNodeSpec struct {
	Tier     int    `json:"tier"`
	TierName string `json:"tierName"`
	Members  []struct {
		Type     string         `json:"type"`
		Selector memberSelector `json:"selector"`
	} `json:"members"`
}

type memberSelector struct {
	ExactMatch struct {
		Name string `json:"name"`
	} `json:"exactMatch"`
	RegexMatch struct {
		Pattern string `json:"pattern"`
	} `json:"regexMatch"`
	LabelMatch metav1.LabelSelector `json:"labelMatch"`
}

// ReadHyperNode never fails. What does not parse selects nothing, as in Volcano, and is the Problem.
func ReadHyperNode(content *unstructured.Unstructured) *topology.HyperNode {
	var spec hyperNodeSpec
	encoded, err := json.Marshal(content.Object["spec"])
	if err == nil {
		err = json.Unmarshal(encoded, &spec)
	}
	hyperNode := &topology.HyperNode{Name: content.GetName(), Tier: spec.Tier, TierName: spec.TierName, Source: string(encoded)}
	if err != nil {
		hyperNode.Problem = fmt.Sprintf("cannot be read: %.200s", err)
		return hyperNode
	}
	for i, member := range spec.Members {
		if err := member.Selector.addTo(hyperNode, member.Type); err != nil {
			hyperNode.Problem = cmp.Or(hyperNode.Problem, fmt.Sprintf("has a bad spec.members[%d], which is ignored: %.200s", i, err))
		}
	}
	return hyperNode
}

func (s *memberSelector) addTo(hyperNode *topology.HyperNode, kind string) error {
	switch name := s.ExactMatch.Name; {
	case kind == "HyperNode" && name != "":
		hyperNode.Children = append(hyperNode.Children, name)
	case kind != "Node":
		return errors.New("it must be of type Node, or a HyperNode with an exactMatch")
	case name != "":
		hyperNode.Nodes = append(hyperNode.Nodes, name)
	case s.RegexMatch.Pattern != "":
		pattern, err := regexp.Compile(s.RegexMatch.Pattern)
		if err != nil {
			return err
		}
		hyperNode.Patterns = append(hyperNode.Patterns, pattern)
	case len(s.LabelMatch.MatchLabels)+len(s.LabelMatch.MatchExpressions) > 0:
		selector, err := metav1.LabelSelectorAsSelector(&s.LabelMatch)
		if err != nil {
			return err
		}
		hyperNode.Selectors = append(hyperNode.Selectors, selector)
	}
	return nil
}
