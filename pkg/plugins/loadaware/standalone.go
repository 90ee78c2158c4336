package loadaware

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/pkg/plugins/loadaware/source"
)

// standalone does what muster's host would: it waits for the first reading, and
// retries refused pods after a new one, which is no event that a queue can watch.
type standalone struct {
	poller *source.Poller

	mu      sync.Mutex
	refused map[string]*v1.Pod
}

func (p *Plugin) standAlone(ctx context.Context, args *config.LoadAwareArgs, handle fwk.Handle) error {
	logger := klog.FromContext(ctx)
	alone := &standalone{refused: map[string]*v1.Pod{}}
	poller, err := newPoller(args, handle, func() {
		if pods := alone.takeRefused(); len(pods) > 0 {
			handle.Activate(logger, pods)
		}
	})
	if err != nil {
		return err
	}
	if args.Taint.Enabled {
		logger.Info("LoadAware's taint.enabled has no effect outside muster-scheduler")
	}
	alone.poller = poller
	p.alone, p.readings = alone, poller.Readings
	go poller.Run(ctx)
	return nil
}

func (s *standalone) remember(pod *v1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused[string(pod.UID)] = pod
}

func (s *standalone) takeRefused() map[string]*v1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	pods := s.refused
	s.refused = map[string]*v1.Pod{}
	return pods
}
