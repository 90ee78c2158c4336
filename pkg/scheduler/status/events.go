package status

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"muster.dev/muster/pkg/policy/diagnosis"
	"muster.dev/muster/pkg/scheduler/traffic"
)

const (
	eventBacklog = 1 << 15
	eventWorkers = 8
	// The API server's limits.
	longestNote, longestInstance = 1024, 128
)

// Events creates events. client-go's broadcaster sends each in a goroutine of
// its own, which floods the API server when thousands of pods bind at once.
type Events struct {
	client  kubernetes.Interface
	traffic *traffic.Traffic
	host    string
	backlog chan *eventsv1.Event
}

// NewEvents returns a writer that sends nothing until Run.
func NewEvents(client kubernetes.Interface, traffic *traffic.Traffic) *Events {
	host, _ := os.Hostname() // an instance without a host name is still valid
	return &Events{client: client, traffic: traffic, host: host, backlog: make(chan *eventsv1.Event, eventBacklog)}
}

// Run sends events until ctx ends.
func (e *Events) Run(ctx context.Context) {
	var running sync.WaitGroup
	for range eventWorkers {
		running.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case event := <-e.backlog:
					e.send(ctx, event)
				}
			}
		})
	}
	running.Wait()
}

func (e *Events) send(ctx context.Context, event *eventsv1.Event) {
	e.traffic.YieldToBindsAndEvictions(ctx, event.EventTime.Time)
	passing := func(err error) bool {
		return ctx.Err() == nil && !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err)
	}
	err := retry.OnError(wait.Backoff{Steps: 4, Duration: 100 * time.Millisecond, Factor: 3}, passing, func() error {
		_, err := e.client.EventsV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
		return err
	})
	if err != nil && ctx.Err() == nil && !apierrors.IsAlreadyExists(err) {
		klog.FromContext(ctx).V(2).Info("Dropping an event", "event", klog.KObj(event), "err", err)
	}
}

// Recorder returns a recorder for a profile.
func (e *Events) Recorder(profile string) events.EventRecorderLogger {
	return recorder{Events: e, profile: profile, logger: klog.Background()}
}

type recorder struct {
	*Events
	profile string
	logger  klog.Logger
}

func (r recorder) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	r.logger = logger
	return r
}

func (r recorder) Eventf(regarding, related runtime.Object, kind, reason, action, note string, args ...any) {
	subject, err := reference.GetReference(scheme.Scheme, regarding)
	if err != nil {
		r.logger.Error(err, "Dropping an event about an unknown kind", "reason", reason)
		return
	}
	now := time.Now()
	event := &eventsv1.Event{
		ObjectMeta:          metav1.ObjectMeta{Name: recordutil.GenerateEventName(subject.Name, now.UnixNano()), Namespace: subject.Namespace},
		EventTime:           metav1.NewMicroTime(now),
		ReportingController: r.profile,
		ReportingInstance:   diagnosis.Truncate(r.profile+"-"+r.host, longestInstance),
		Regarding:           *subject,
		Type:                kind,
		Reason:              reason,
		Action:              action,
		Note:                diagnosis.Truncate(fmt.Sprintf(note, args...), longestNote),
	}
	if pod, ok := related.(*v1.Pod); ok && pod != nil {
		event.Related, _ = reference.GetReference(scheme.Scheme, pod) // a pod's kind is known
	}
	select {
	case r.backlog <- event:
	default:
		r.logger.V(2).Info("Dropping an event because too many wait", "event", klog.KObj(event))
	}
}
