package sandbox

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/sandbox/with"
)

// The labels of the default nodes.
const (
	BlockLabel = "example.com/block"
	RackLabel  = "example.com/rack"
	ModelLabel = "nvidia.com/gpu.product"
)

const nodesPerRack, racksPerBlock = 2, 2

// models take turns by block.
var models = []string{"NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB"}

// Nodes returns nodes whose GPUs come from a device plugin.
func Nodes(nodes, gpus int) (objects []Object) {
	for i := range nodes {
		objects = append(objects, newNode(i, with.GPUs(gpus)))
	}
	return objects
}

func newNode(index int, options ...with.NodeOption) *v1.Node {
	block := index / nodesPerRack / racksPerBlock
	return with.NewNode(fmt.Sprint("node-", index), append(options,
		with.Label(BlockLabel, fmt.Sprint("block-", block)), with.Label(RackLabel, rackOf(index)), with.Label(ModelLabel, models[block%len(models)]))...)
}

func rackOf(node int) string { return fmt.Sprint("rack-", node/nodesPerRack) }
