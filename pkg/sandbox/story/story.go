// Package story plays muster's stories, each on a fresh sandbox. What a
// story shows and checks is read back from the API server.
package story

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/controlplane"
	"muster.dev/muster/pkg/sandbox/screen"
)

// Story is a problem that clusters have, and what muster does about it.
type Story struct {
	Number      int
	Name, Title string
	play        func(context.Context, *stage) error
}

// All returns the stories in order.
func All() []Story {
	return []Story{
		{1, "preemption", "Training cannot take GPUs from inference", playPreemption},
		{2, "quota", "Two jobs deadlock on a namespace's quota", playQuota},
		{3, "load", "A hot node blocks a pod, and no node is added", playLoad},
		{4, "images", "Image locality does nothing", playImages},
		{5, "queue", "Blocked jobs hold up a queue", playQueue},
		{6, "backfill", "GPUs idle while nodes drain for a big job", playBackfill},
		{7, "reclaim", "A team cannot get back the GPUs that it lent", playReclaim},
	}
}

// Choose returns the stories with these names or numbers, or all for none.
func Choose(names []string) ([]Story, error) {
	all := All()
	if len(names) == 0 {
		return all, nil
	}
	var chosen []Story
	for _, name := range names {
		i := slices.IndexFunc(all, func(s Story) bool { return s.Name == name || strconv.Itoa(s.Number) == name })
		if i < 0 {
			var known []string
			for _, s := range all {
				known = append(known, fmt.Sprintf("%s (%d)", s.Name, s.Number))
			}
			return nil, fmt.Errorf("there is no story %q; the stories are %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// Play returns an error if the story does not end as it should. It leaves nothing behind.
func (s Story) Play(ctx context.Context, out *screen.Screen, options controlplane.Options) (err error) {
	out.Heading("Story %d: %s", s.Number, s.Title)
	began := time.Now()
	cluster, err := sandbox.Start(ctx, sandbox.Options{
		Options: options, Controllers: []controlplane.Controller{controlplane.Jobs, controlplane.ResourceQuotas},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()

	stage := &stage{Cluster: cluster, Screen: out}
	if err := s.play(ctx, stage); err != nil {
		if ctx.Err() == nil {
			stage.showTrouble()
		}
		return err
	}
	out.Styled(term.Green, "Story %d passed in %s.", s.Number, time.Since(began).Round(time.Second))
	return out.Err()
}
