package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"muster.dev/muster/pkg/sandbox/with"
)

// row is a node or a pod of the trace. A fraction of a GPU counts as a whole one.
type row struct {
	name                 string
	gpus, milliCPU, mebi int
}

func (r row) cpu() with.Amount    { return with.CPU(fmt.Sprint(r.milliCPU, "m")) }
func (r row) memory() with.Amount { return with.Memory(fmt.Sprint(r.mebi, "Mi")) }

func trace(a *arena) ([]figure, error) {
	nodes, nodesErr := readRows(filepath.Join(a.trace, "openb_node_list_all_node.csv"), "sn", "gpu")
	pods, podsErr := readRows(filepath.Join(a.trace, "openb_pod_list_multigpu50.csv"), "name", "num_gpu")
	if err := errors.Join(nodesErr, podsErr); err != nil {
		return nil, err
	}
	if err := errors.Join(a.each(len(nodes), func(i int) error {
		return a.addNode(nodes[i].name, with.GPUs(nodes[i].gpus), nodes[i].cpu(), nodes[i].memory())
	}), a.start()); err != nil {
		return nil, err
	}
	capacity, offered := 0, 0
	for _, node := range nodes {
		capacity += node.gpus
	}
	rand.New(rand.NewPCG(a.seed, 0)).Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	for i, pod := range pods {
		if offered >= capacity {
			pods = pods[:i]
			break
		}
		offered += pod.gpus
		if err := a.addPod(pod.name, with.GPUs(pod.gpus), pod.cpu(), pod.memory()); err != nil {
			return nil, err
		}
	}
	if _, err := a.settle(); err != nil {
		return nil, err
	}
	var allocated, big, bigPlaced float64
	for _, pod := range pods {
		placed := !a.whenBound(pod.name).IsZero()
		if placed {
			allocated += float64(pod.gpus)
		}
		if pod.gpus == 8 {
			big++
			if placed {
				bigPlaced++
			}
		}
	}
	return []figure{{"GPUs allocated %", 100 * allocated / float64(capacity)}, {"8-GPU pods placed %", 100 * bigPlaced / max(1, big)}}, nil
}

func readRows(path, nameColumn, gpuColumn string) ([]row, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	records, err := csv.NewReader(file).ReadAll()
	if err != nil || len(records) < 2 {
		return nil, errors.Join(fmt.Errorf("%s has no rows", path), err)
	}
	var columns []int
	for _, name := range []string{nameColumn, gpuColumn, "cpu_milli", "memory_mib"} {
		if !slices.Contains(records[0], name) {
			return nil, fmt.Errorf("%s has no column %s", path, name)
		}
		columns = append(columns, slices.Index(records[0], name))
	}
	rows := make([]row, len(records)-1)
	for i, record := range records[1:] {
		rows[i].name = record[columns[0]]
		for j, number := range []*int{&rows[i].gpus, &rows[i].milliCPU, &rows[i].mebi} {
			if *number, err = strconv.Atoi(record[columns[j+1]]); err != nil {
				return nil, fmt.Errorf("%s, line %d: %w", path, i+2, err)
			}
		}
	}
	return rows, nil
}
