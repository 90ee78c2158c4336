package dialect

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sigs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

func TestMarkAdmission(t *testing.T) {
	var never time.Time
	earlier, now := time.Unix(100, 0), time.Unix(200, 0)
	for name, test := range map[string]struct {
		phase        sigs.PodGroupPhase
		admitted     *bool
		before, want time.Time
	}{
		"it waits":                    {sigs.PodGroupPending, new(false), never, never},
		"it is admitted":              {sigs.PodGroupPending, new(true), never, now},
		"it stays admitted":           {sigs.PodGroupPending, new(true), earlier, earlier},
		"it loses its turn":           {sigs.PodGroupPending, new(false), earlier, never},
		"the gate has not spoken":     {sigs.PodGroupPending, nil, earlier, earlier},
		"it ran before muster did":    {sigs.PodGroupRunning, new(true), never, never},
		"it runs in a queue now shut": {sigs.PodGroupRunning, new(false), earlier, earlier},
	} {
		status := sigs.PodGroupStatus{Phase: test.phase, ScheduleStartTime: metav1.NewTime(test.before)}
		assert.Equal(t, test.want, markAdmission(status, &View{Admitted: test.admitted, Now: now}).ScheduleStartTime.Time, name)
	}
}
