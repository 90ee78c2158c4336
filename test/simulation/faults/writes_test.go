package faults

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	injected     = "injected fault"
	slowestWrite = 1500 * time.Millisecond

	bindWrite, deleteWrite, statusWrite, otherWrite = "bind", "deletion", "status write", "write"
)

var (
	errTimeout = apierrors.NewTimeoutError(injected, 0)
	failures   = []error{
		errTimeout, apierrors.NewInternalError(errors.New(injected)), apierrors.NewTooManyRequests(injected, 1),
		apierrors.NewConflict(v1.Resource("pods"), "", errors.New(injected)), apierrors.NewForbidden(v1.Resource("pods"), "", errors.New(injected)),
	}
)

// write sends one request, which may fail, or work and time out. It needs the mutex.
func (s *scheduler) write(kind, subject string, send func() error) error {
	if s.dead {
		return errTimeout
	}
	s.writes++
	if s != s.leader {
		s.t.Errorf("a standby sends a %s for %s", kind, subject)
	}
	if !s.faulting {
		return send()
	}
	if kind != otherWrite {
		s.writesLeft--
		if s.writesLeft == 0 {
			defer s.crash()
		}
	}
	var fault error
	switch unlucky := s.luck.IntN(100) < s.failures; {
	case s.refusing[kind] || unlucky && s.luck.IntN(4) > 0:
		fault = pick(s.luck, failures...)
	case unlucky:
		if err := send(); err != nil {
			return err
		}
		fault = errTimeout
	default:
		return send()
	}
	if kind != otherWrite {
		s.logf("  the %s of %s answers %s", kind, subject, apierrors.ReasonForError(fault))
	}
	return fault
}

// slowWrite is a write that may be slow to arrive.
func (s *scheduler) slowWrite(kind, subject string, send func() error) (err error) {
	var delay time.Duration
	s.locked(func() {
		// The scheduler holds a mutex over a status write, and a bubble's clock stops while anything waits for one.
		if s.faulting && kind != statusWrite {
			delay = pick(s.luck, 0, 0, 0, 0, 5*time.Millisecond, 5*time.Millisecond, 100*time.Millisecond, slowestWrite)
		}
	})
	time.Sleep(delay)
	s.locked(func() { err = s.write(kind, subject, send) })
	return err
}

// podClient records the scheduler's writes to pods. It is no reactor, because a fake runs those one at a time.
type podClient struct {
	corev1client.PodInterface
	*scheduler
}

func (c podClient) server() corev1client.PodInterface {
	return c.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
}

func (c podClient) Bind(ctx context.Context, binding *v1.Binding, options metav1.CreateOptions) error {
	var p *pod
	request := &bind{}
	c.locked(func() {
		request.span = span{c.now(), never}
		request.node = c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == binding.Target.Name })]
		p = c.pod(binding.Name)
		p.binds = append(p.binds, request)
		if losses := p.job.losses; len(losses) > 0 && losses[len(losses)-1] >= c.viewAt(c.now(), c.bindDelay()).from {
			p.job.maimed = true // it cannot have known
		}
	})
	defer c.locked(func() { request.to = c.now() })
	return c.slowWrite(bindWrite, p.name, func() error {
		err := c.server().Bind(ctx, binding, options)
		if err == nil {
			c.logf("  bound %s to %s, as sent at %.3f", p.name, request.node.name, request.from.Seconds())
			request.worked, p.node, p.bound = true, request.node, c.now()
			c.noteStart(p)
			if c.dra {
				judge{c.world}.judgeDevicesOf(p)
			}
			if !p.node.exists() {
				c.collect(p.node)
			}
		}
		return err
	})
}

// Get fails as often as a write does, but is never refused for good.
func (c podClient) Get(ctx context.Context, name string, options metav1.GetOptions) (object *v1.Pod, err error) {
	c.locked(func() {
		// A bind has not failed while the scheduler still asks how it went.
		if p := c.pod(name); len(p.binds) > 0 && p.doomed == never && !c.dead {
			last := p.binds[len(p.binds)-1]
			last.to = max(last.to, c.now())
		}
		if c.dead || c.faulting && c.luck.IntN(100) < c.failures {
			object, err = &v1.Pod{}, errTimeout
		} else {
			object, err = c.server().Get(ctx, name, options)
		}
	})
	return object, err
}

func (c podClient) Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (patched *v1.Pod, err error) {
	c.locked(func() {
		c.notePreparation(c.pod(name), patch)
	})
	err = c.slowWrite(statusWrite, name, func() (err error) {
		if patched, err = c.server().Patch(ctx, name, kind, patch, options, subresources...); err != nil {
			return err
		}
		if p, message := c.pod(name), disruption(patched); message != "" {
			p.marked[message] = append(p.marked[message], c.now())
		} else if p.bound == never {
			p.nominated = p.nominated || patched.Status.NominatedNodeName != ""
			c.logf("  %s [%s] says: %s", name, patched.Status.NominatedNodeName, condition(patched, v1.PodScheduled).Message)
			c.notePromise(p, patched)
		}
		return nil
	})
	return patched, err
}

var preemptedBy = regexp.MustCompile(`Preempted by (?:pod|gang) default/(job\d+)`)

func (c podClient) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	var p *pod
	c.locked(func() {
		p = c.pod(name)
		p.doomed = min(p.doomed, c.now())
	})
	return c.slowWrite(deleteWrite, name, func() error {
		object := c.cluster.Pods.Get(name)
		if err := c.server().Delete(ctx, name, options); err != nil || len(options.DryRun) > 0 || min(p.leaving, p.ended) != never {
			return err
		}
		e := &eviction{at: c.now(), message: disruption(object), counted: tracked(object)}
		c.logf("  evicted %s: %s", name, e.message)
		if match := preemptedBy.FindStringSubmatch(e.message); match != nil {
			e.preemptor = c.jobs[slices.IndexFunc(c.jobs, func(j *job) bool { return j.name == match[1] })]
		}
		p.eviction, e.reclaim, e.overrun = e, strings.Contains(e.message, "reclaims"), strings.Contains(e.message, "time limit")
		c.terminating(p)
		c.reconcile(p.job)
		return nil
	})
}

func condition(object *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	if i := slices.IndexFunc(object.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return object.Status.Conditions[i]
	}
	return v1.PodCondition{}
}

func disruption(object *v1.Pod) string {
	if target := condition(object, v1.DisruptionTarget); target.Status == v1.ConditionTrue {
		return target.Message
	}
	return ""
}
