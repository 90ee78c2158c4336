// Package imagelocality prefers nodes that have a pod's images, under any spelling.
package imagelocality

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"

	"muster.dev/muster/apis/config"
	"muster.dev/muster/apis/extension"
	"muster.dev/muster/pkg/hooks"
	"muster.dev/muster/pkg/policy/imagename"
)

// Name is the plugin's name in a configuration.
const Name = config.NormalizedImageLocality

// Plugin scores a node by the bytes that it need not pull.
type Plugin struct {
	index *index
}

var (
	_ extension.NodeLocal   = &Plugin{}
	_ hooks.IgnoresRequests = &Plugin{}
	_ fwk.PreScorePlugin    = &Plugin{}
	_ fwk.ScorePlugin       = &Plugin{}
	_ fwk.SignPlugin        = &Plugin{}
)

// New builds the plugin, in muster or in any other build of kube-scheduler.
func New(ctx context.Context, raw runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	var args config.NormalizedImageLocalityArgs
	if err := config.Decode(raw, &args, field.NewPath("args")); err != nil {
		return nil, err
	}
	normalizer, err := imagename.NewNormalizer(args.Mirrors)
	if err != nil {
		return nil, err
	}
	create := func() (hooks.Service, error) {
		images := newIndex(normalizer)
		return images, images.follow(handle.SharedInformerFactory().Core().V1().Nodes().Informer())
	}
	var images hooks.Service
	if scheduler, ok := hooks.FromContext(ctx); ok {
		images, err = scheduler.Shared(fmt.Sprintf("%s %q", Name, args.Mirrors), create)
	} else {
		images, err = create()
	}
	if err != nil {
		return nil, fmt.Errorf("following nodes' images: %w", err)
	}
	return &Plugin{index: images.(*index)}, nil
}

// Name implements fwk.Plugin.
func (p *Plugin) Name() string { return Name }

// ReadsOneNode implements extension.NodeLocal.
func (p *Plugin) ReadsOneNode() {}

// ReadsNoRequests implements hooks.IgnoresRequests.
func (p *Plugin) ReadsNoRequests() {}
