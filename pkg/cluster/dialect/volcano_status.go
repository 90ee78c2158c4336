package dialect

import (
	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/policy/gang"
)

type volcanoGroupStatus struct {
	Phase     string `json:"phase,omitempty"`
	Running   int32  `json:"running,omitempty"`
	Succeeded int32  `json:"succeeded,omitempty"`
	Failed    int32  `json:"failed,omitempty"`
}

// volcanoStatus follows Volcano's scheduler, except that a gang which falls
// below its minimum stays Inqueue, so that its pods can be replaced.
func volcanoStatus(previous volcanoGroupStatus, view *View) volcanoGroupStatus {
	var status volcanoGroupStatus
	scheduled, waiting := 0, 0
	for member := range view.Members {
		switch {
		case member.Stage == gang.Finished && member.Precedes(view.Group), gang.EndedByEviction(member.Object):
			continue
		case member.Stage == gang.Finished, member.Stage == gang.Placed:
			scheduled++
		case member.Stage == gang.Waiting:
			waiting++
		}
		switch member.Object.Status.Phase {
		case v1.PodRunning:
			status.Running++
		case v1.PodSucceeded:
			status.Succeeded++
		case v1.PodFailed:
			status.Failed++
		}
	}
	switch enough := scheduled >= max(1, view.Group.Minimum); {
	case enough && waiting == 0 && scheduled == int(status.Succeeded+status.Failed):
		status.Phase = "Completed"
	case enough:
		status.Phase = "Running"
	case view.Admitted == nil:
		status.Phase = previous.Phase
	case *view.Admitted || scheduled > 0:
		status.Phase = "Inqueue"
	default:
		status.Phase = "Pending"
	}
	return status
}
