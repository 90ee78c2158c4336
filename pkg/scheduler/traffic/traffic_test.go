package traffic

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBacklogOfBindsCongestsAndEases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		traffic, finish := New(), make(chan struct{})
		defer close(finish)
		for range bindsInFlight + bindBacklog {
			go func() {
				if release, err := traffic.Bind(t.Context()); err == nil {
					<-finish
					release()
				}
			}()
		}
		synctest.Wait()
		assert.True(t, traffic.Congested())
		assert.Empty(t, traffic.Eased())
		for range bindBacklog / 2 {
			finish <- struct{}{}
		}
		synctest.Wait()
		assert.False(t, traffic.Congested())
		assert.Len(t, traffic.Eased(), 1)
	})
}

func TestEventsWaitForALullInEvictionsButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		traffic, began := New(), time.Now()
		traffic.NoteEviction()
		yield(t.Context(), began, traffic.bindingOrEvicting)
		assert.Equal(t, evictionLull, time.Since(began))
		yield(t.Context(), began, func() bool { return true })
		assert.Equal(t, longestYield, time.Since(began))
	})
}
