package nodes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"muster.dev/muster/pkg/cli/snapshot"
)

// modelLabels are those of NVIDIA's, AMD's and Intel's node labellers, of GKE and of Karpenter on AWS.
var modelLabels = []string{
	"nvidia.com/gpu.product", "amd.com/gpu.product-name", "gpu.intel.com/product", "cloud.google.com/gke-accelerator", "karpenter.k8s.aws/instance-gpu-name",
}

// modelAttribute is what NVIDIA's and AMD's DRA drivers publish.
const modelAttribute = "productName"

// Model adds up the nodes with one kind of GPU.
type Model struct {
	// Name is empty for GPUs whose model is not known.
	Name  string `json:"name"`
	Nodes int    `json:"nodes"`
	GPUs  GPUs   `json:"gpus"`
}

func modelOf(node *v1.Node) string {
	for _, key := range modelLabels {
		if model := node.Labels[key]; model != "" {
			// NVIDIA adds to the name how the GPU is cut or shared.
			model, _, _ = strings.Cut(strings.TrimSuffix(model, "-SHARED"), "-MIG-")
			return model
		}
	}
	return ""
}

func modelsOfDevices(s *snapshot.Snapshot) map[string]string {
	models := map[string]string{}
	for _, slice := range s.Slices {
		for _, device := range slice.Spec.Devices {
			if model := device.Attributes[modelAttribute].StringValue; model != nil && slice.Spec.NodeName != nil && strings.HasPrefix(slice.Spec.Driver, "gpu.") {
				models[*slice.Spec.NodeName] = *model
			}
		}
	}
	return models
}

func totalsByModel(nodes []Node) []Model {
	totals := map[string]Model{}
	for _, node := range nodes {
		if node.GPUs.All() > 0 {
			total := totals[node.Model]
			total.Name, total.Nodes = node.Model, total.Nodes+1
			total.GPUs.add(node.GPUs)
			totals[node.Model] = total
		}
	}
	models := slices.AppendSeq([]Model{}, maps.Values(totals))
	slices.SortFunc(models, func(a, b Model) int { return cmp.Compare(a.Name, b.Name) })
	return models
}
