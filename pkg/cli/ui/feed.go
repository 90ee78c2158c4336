package ui

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/subject"
	"muster.dev/muster/pkg/cli/why"
)

// longestPoll keeps a request within what tunnels and browsers wait for.
const longestPoll = 25 * time.Second

// update has a view, or why there is none.
type update struct {
	// Version differs between updates, also across restarts.
	Version string `json:"version"`
	Context string `json:"context"`
	Problem string `json:"problem,omitempty"`
	// Forbidden means that the server has refused the user. Any other problem is an outage.
	Forbidden bool  `json:"forbidden,omitempty"`
	View      *view `json:"view,omitempty"`
}

// feed has the latest update, encoded once for all readers.
type feed struct {
	options Options

	// explaining guards the snapshot, which is nil until there is one.
	explaining sync.Mutex
	snapshot   *snapshot.Snapshot

	latest atomic.Pointer[edition]
}

type edition struct {
	version string
	encoded []byte
	// outdated is closed once there is a later one.
	outdated chan struct{}
}

func newFeed(options Options) *feed {
	f := &feed{options: options}
	f.latest.Store(&edition{outdated: make(chan struct{})})
	return f
}

func (f *feed) publish(s *snapshot.Snapshot, problem error) error {
	u := update{Version: strconv.FormatInt(time.Now().UnixNano(), 36), Context: f.options.Context}
	if problem != nil {
		u.Problem, u.Forbidden = snapshot.Describe(problem), apierrors.IsForbidden(problem) || apierrors.IsUnauthorized(problem)
	} else {
		u.View = newView(s, f.options)
	}
	encoded, err := json.Marshal(u)
	f.explaining.Lock()
	f.snapshot = s
	f.explaining.Unlock()
	close(f.latest.Swap(&edition{u.Version, encoded, make(chan struct{})}).outdated)
	return err
}

// serveUpdate answers once there is an update other than the one that the reader has.
func (f *feed) serveUpdate(w http.ResponseWriter, r *http.Request) {
	if current := f.latest.Load(); current.encoded == nil || current.version == r.FormValue("after") {
		select {
		case <-current.outdated:
		case <-r.Context().Done():
			return
		case <-time.After(longestPoll):
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(f.latest.Load().encoded) // a reader that has gone needs no answer
}

// serveWhy explains a job of the view, named as namespace/kind/name.
func (f *feed) serveWhy(w http.ResponseWriter, r *http.Request) {
	parts := strings.SplitN(r.FormValue("job"), "/", 3)
	if len(parts) != 3 || len(content.IsDNS1123Label(parts[0])) > 0 || parts[1] != subject.Pod && parts[1] != subject.Gang {
		http.Error(w, "name a job as NAMESPACE/gang/NAME or NAMESPACE/pod/NAME", http.StatusBadRequest)
		return
	}
	answer, err := f.ask(r.Context(), subject.Subject{Namespace: parts[0], Kind: parts[1], Name: parts[2]})
	if err != nil {
		http.Error(w, snapshot.Describe(err), http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct {
		*why.Answer
		Headline string `json:"headline"`
	}{answer, answer.Headline()})
}

func (f *feed) ask(ctx context.Context, named subject.Subject) (*why.Answer, error) {
	// New snapshots wait for this.
	ctx, stop := context.WithTimeout(ctx, longestPoll)
	defer stop()
	f.explaining.Lock()
	defer f.explaining.Unlock()
	if f.snapshot == nil {
		return nil, errors.New("the cluster cannot be read at present")
	} else if !f.snapshot.Sees(snapshot.OtherPods) && named.Namespace != f.options.Namespace {
		return nil, fmt.Errorf("this page sees only the pods in namespace %q", f.options.Namespace)
	}
	return why.Ask(ctx, f.options.Clients, f.snapshot, named)
}
