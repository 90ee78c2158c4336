package imagelocality

import (
	"context"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"muster.dev/muster/pkg/policy/imagename"
)

// maxSpellings bounds the memo of parsed names, which starts again when full.
const maxSpellings = 1 << 16

// index keeps each node's images under their normalized names.
type index struct {
	normalizer imagename.Normalizer

	mu        sync.RWMutex
	nodes     map[string]nodeImages
	spellings map[string]imagename.Name
}

// nodeImages is immutable.
type nodeImages struct {
	listed []v1.ContainerImage
	// position finds an image in listed by any of its names.
	position map[string]int
}

func newIndex(normalizer imagename.Normalizer) *index {
	return &index{normalizer: normalizer, nodes: map[string]nodeImages{}, spellings: map[string]imagename.Name{}}
}

// Run implements host.Service. The node informer does the work.
func (x *index) Run(ctx context.Context) { <-ctx.Done() }

func (x *index) follow(nodes cache.SharedInformer) error {
	_, err := nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(node any) { x.set(node.(*v1.Node)) },
		UpdateFunc: func(_, node any) { x.set(node.(*v1.Node)) },
		DeleteFunc: func(node any) {
			if name, err := cache.DeletionHandlingObjectToName(node); err == nil {
				x.delete(name.Name)
			}
		},
	})
	return err
}

func (x *index) set(node *v1.Node) {
	images := x.imagesOf(node)
	images.listed = node.Status.Images
	x.mu.Lock()
	defer x.mu.Unlock()
	x.nodes[node.Name] = images
}

func (x *index) delete(node string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.nodes, node)
}

// imagesOf answers for this very version of the node, whether events are ahead
// of it or behind. It stores nothing, so it cannot bring a deleted node back.
func (x *index) imagesOf(node *v1.Node) nodeImages {
	x.mu.RLock()
	known := x.nodes[node.Name]
	x.mu.RUnlock()
	if sameImages(known.listed, node.Status.Images) {
		return known
	}
	images := nodeImages{listed: node.Status.Images, position: map[string]int{}}
	for i, image := range images.listed {
		for _, spelling := range image.Names {
			name := x.normalize(spelling)
			for _, form := range [...]string{name.Tagged, name.Digested} {
				if _, taken := images.position[form]; form != "" && !taken {
					images.position[form] = i
				}
			}
		}
	}
	return images
}

func (x *index) normalize(spelling string) imagename.Name {
	x.mu.RLock()
	name, ok := x.spellings[spelling]
	x.mu.RUnlock()
	if ok {
		return name
	}
	name = x.normalizer.Normalize(spelling)
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.spellings) >= maxSpellings {
		clear(x.spellings)
	}
	x.spellings[spelling] = name
	return name
}

func sameImages(a, b []v1.ContainerImage) bool {
	if len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) {
		return true
	}
	return slices.EqualFunc(a, b, func(a, b v1.ContainerImage) bool {
		return a.SizeBytes == b.SizeBytes && slices.Equal(a.Names, b.Names)
	})
}
