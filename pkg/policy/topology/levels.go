// Package topology knows the network: its levels and domains, the order of ranks,
// and the fewest domains that hold some members. It knows no client or clock.
package topology

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// MostLevels bounds one list.
const MostLevels = 8

// Levels is the keys of node labels, the widest first, with commas between them. It may instead name tiers of HyperNodes.
type Levels string

// tierPrefix has a space, so no list of labels begins with it.
const tierPrefix = "HyperNode "

// AllTiers stands for every tier that some HyperNode has, the highest first.
const AllTiers Levels = tierPrefix + "tiers"

// Tier is the level of the highest HyperNodes up to a tier.
func Tier(tier int) Levels { return Levels(fmt.Sprint(tierPrefix, "of tier ", tier)) }

// NamedTier is the Tier of the HyperNodes with a tierName.
func NamedTier(name string) Levels { return Levels(fmt.Sprintf("%sof tier %.253q", tierPrefix, name)) }

// ParseLevels reads a list with commas, spaces or both.
func ParseLevels(text string) Levels {
	keys := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(keys) <= MostLevels {
		keys = union(keys)
	}
	return Levels(strings.Join(keys, ","))
}

// OfHyperNodes is false for labels.
func (l Levels) OfHyperNodes() bool { return strings.HasPrefix(string(l), tierPrefix) }

// Keys has one entry for each level.
func (l Levels) Keys() []string {
	switch {
	case l == "":
		return nil
	case l.OfHyperNodes():
		return []string{string(l)}
	default:
		return strings.Split(string(l), ",")
	}
}

// Valid reports whether it is a short list of what could be keys of labels.
func (l Levels) Valid() bool {
	keys := l.Keys()
	return l.OfHyperNodes() || len(keys) <= MostLevels && !slices.ContainsFunc(keys, func(key string) bool { return len(validation.IsQualifiedName(key)) > 0 })
}

// Describe reads like "the label rack" or "a HyperNode of tier 1".
func Describe(key string) string {
	if Levels(key).OfHyperNodes() {
		return "a " + key
	}
	return "the label " + key
}

// Constraint is the levels at which some members must stay inside one domain, and those at which they span few.
type Constraint struct {
	Required, Preferred Levels
}

// union keeps the first of equal keys.
func union(lists ...[]string) (keys []string) {
	for _, key := range slices.Concat(lists...) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}
