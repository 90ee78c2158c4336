package term

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// namedItems is how many items List spells out.
const namedItems = 4

// Count reads like "1 node" or "2 nodes". The noun may have words before it.
func Count(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

// List reads like "a, b and c", or "a, b, c, d and 9 more".
func List(items []string) string {
	switch last := len(items) - 1; {
	case last <= 0:
		return strings.Join(items, "")
	case last > namedItems:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:namedItems], ", "), len(items)-namedItems)
	default:
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
}

// Age is the time since then, as kubectl writes it. A clock that is behind gives "0s".
func Age(now, then time.Time) string { return duration.HumanDuration(max(0, now.Sub(then))) }

// Until reads like "in 90m", or is "now" for a time that has come.
func Until(now, then time.Time) string {
	if !then.After(now) {
		return "now"
	}
	return "in " + duration.HumanDuration(then.Sub(now))
}

// Number has as many digits as it needs, and never an exponent.
func Number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// Timestamp is RFC 3339 in UTC, and empty for the zero time.
func Timestamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}
