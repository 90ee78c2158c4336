package lease

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type lock struct {
	resourcelock.Interface
	takes time.Duration
	err   error
}

func (l *lock) Identity() string { return "me" }
func (l *lock) Update(context.Context, resourcelock.LeaderElectionRecord) error {
	time.Sleep(l.takes)
	return l.err
}

var mine = resourcelock.LeaderElectionRecord{HolderIdentity: "me"}

func newFence(behind *lock) *Fence {
	return Watch(&leaderelection.LeaderElectionConfig{Lock: behind, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second})
}

func TestTheFenceIsOpenOnlyWhileTheLeaseIsCertain(t *testing.T) {
	for name, test := range map[string]struct {
		lock   lock
		record resourcelock.LeaderElectionRecord
		later  time.Duration
		open   bool
	}{
		"renewed":           {record: mine, later: 9 * time.Second, open: true},
		"frozen since":      {record: mine, later: 10 * time.Second},
		"answered late":     {lock: lock{takes: 8 * time.Second}, record: mine, later: 2 * time.Second},
		"another has taken": {lock: lock{err: errors.New("conflict")}, record: mine},
		"given up":          {},
	} {
		synctest.Test(t, func(t *testing.T) {
			fence := newFence(&test.lock)
			assert.Equal(t, test.lock.err, fence.Update(t.Context(), test.record), name)
			time.Sleep(test.later)
			open, _ := fence.state()
			assert.Equal(t, test.open, open, name)
		})
	}
}

func TestARequestWaitsForTheNextRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fence, passed := newFence(&lock{}), atomic.Bool{}
		go func() {
			_, done, err := fence.Pass(t.Context())
			assert.NoError(t, err)
			done()
			passed.Store(true)
		}()
		synctest.Wait()
		require.False(t, passed.Load())
		require.NoError(t, fence.Update(t.Context(), mine))
		synctest.Wait()
		assert.True(t, passed.Load())
	})
}

func TestARequestThatHadPassedIsNotSentOnceTheLeaseIsInDoubt(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		var received atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { received.Add(1) }))
		server.EnableHTTP2 = http2
		server.StartTLS()
		fence := newFence(&lock{})
		require.NoError(t, fence.Update(t.Context(), mine))
		ctx, done, err := fence.Pass(t.Context())
		require.NoError(t, err)
		send := func() error {
			request, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, nil)
			response, err := server.Client().Do(request)
			if err == nil {
				response.Body.Close()
			}
			return err
		}
		require.NoError(t, send())
		require.NoError(t, fence.Update(t.Context(), resourcelock.LeaderElectionRecord{}))
		assert.Error(t, send())
		done()
		server.Close()
		if http2 {
			assert.EqualValues(t, 1, received.Load())
		}
	}
}
