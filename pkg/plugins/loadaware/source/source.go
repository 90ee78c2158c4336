// Package source polls metrics-server or Prometheus, and keeps the readings that can be trusted.
package source

import (
	"context"
	"net/http"
	"time"

	"muster.dev/muster/pkg/policy/load"
)

// Source measures all nodes at once.
type Source interface {
	fetch(ctx context.Context) answers
}

// answers holds an answer for each load.Resource, since one query may fail alone.
type answers [len(load.Resources)]answer

type answer struct {
	samples []sample
	err     error
}

// sample is what a source said, not yet checked.
type sample struct {
	// target is a node's name or address, perhaps with a port.
	target string
	// series identifies the sample in a report.
	series string
	// value is an amount, or if percent is set a share of the node's capacity.
	value   float64
	percent bool
	taken   time.Time
	window  time.Duration
}

// cappedReplies fails the read of a reply that is larger than limit once decompressed.
type cappedReplies struct {
	next  http.RoundTripper
	limit int64
}

func (c cappedReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, c.limit)
	}
	return response, err
}
