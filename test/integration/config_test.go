package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// configured is a KubeSchedulerConfiguration with these further fields.
func configured(fields string) harness.SchedulerOption {
	return harness.Config("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n" + fields)
}

func withoutPlugins(names ...string) harness.SchedulerOption {
	return configured("profiles: [{plugins: {multiPoint: {disabled: [{name: " + strings.Join(names, "}, {name: ") + "}]}}}]")
}

func TestStartsBareAndPicksUpWhatComesLater(t *testing.T) {
	c := newScenes(t, harness.NoManifests())
	c.Nodes("n", 2, with.GPUs(8))
	c.running("low", "n0", 8)
	c.Start()
	c.Pods("labels", 2, with.GPUs(6), with.MinMember(2), with.Owner("Job", "labels"), with.Priority(10))
	c.Pod("queued", with.GPUs(1), with.Queue("team"))
	c.Pod("grouped", with.GPUs(1), with.Gang("group"))
	c.Binds("labels", 2)
	c.evicted("low")
	c.refused("queued", "WaitingForQueue")
	c.refused("grouped", "WaitingForGang")

	c.Install("crds/*.yaml")
	c.Queue("team")
	c.Group("group", 1)
	c.Waits("queued")
	c.Install("rbac.yaml")
	c.Binds("queued", 1)
	c.Binds("grouped", 1)
	c.queueUses("team", with.GPU, "1")
	assert.Equal(t, 1, strings.Count(c.Log(), "a pod that names one waits"), "what is off is logged once")
}

func TestAnySubsetOfThePluginsWorks(t *testing.T) {
	c := newScenes(t)
	// Each of the three deciding plugins has a pod that shows whether it is on.
	for _, off := range [][]string{
		{"Coscheduling"}, {"QueueCapacity"}, {"GPUPreemption"}, {"GPUPacking", "LoadAware", "NormalizedImageLocality"},
		{"Coscheduling", "QueueCapacity", "GPUPreemption", "GPUPacking", "LoadAware", "NormalizedImageLocality"},
	} {
		disabled := strings.Join(off, " ")
		c.scene("without " + disabled)
		c.Node("n0", with.GPUs(8))
		c.running("low", "n0", 8)
		c.Pod("half-gang", with.MinMember(2), with.Gang("half"))
		c.Pod("no-such-queue", with.Queue("missing"))
		c.Pod("urgent", with.GPUs(8), with.Priority(10))
		c.Start(withoutPlugins(off...))
		if strings.Contains(disabled, "Coscheduling") {
			c.Binds("half-gang", 1)
		} else {
			c.refused("half-gang", "WaitingForGang")
		}
		if strings.Contains(disabled, "QueueCapacity") {
			c.Binds("no-such-queue", 1)
		} else {
			c.refused("no-such-queue", "WaitingForQueue")
		}
		if strings.Contains(disabled, "GPUPreemption") {
			c.refused("urgent", "Unschedulable")
			c.evicted()
		} else {
			c.Binds("urgent", 1)
		}
	}
}

func TestProfiles(t *testing.T) {
	c := newScenes(t)

	c.scene("DefaultPreemption comes back, and evicts for no half of a gang")
	c.Nodes("n", 2, with.GPUs(8))
	c.running("low-0", "n0", 8, untilRemoved())
	c.running("low-1", "n1", 8, with.Priority(1))
	c.Gang("huge", 3, with.GPUs(8), with.Priority(20))
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.Start(configured("profiles: [{plugins: {multiPoint: {disabled: [{name: GPUPreemption}], enabled: [{name: DefaultPreemption}]}}}]"))
	c.nominated("urgent", "n0")
	c.evictsOnly("low-0")
	c.Remove("low-0")
	c.bindsOn("urgent", "n0")
	c.evicted("low-0")

	c.scene("profiles share queues, gangs and holds")
	c.Node("n0", with.GPUs(8))
	c.Queue("team", with.Limit(4))
	c.Group("both", 2, with.Queue("team"))
	c.Pod("both-0", with.GPUs(2), with.Gang("both"))
	c.Pod("both-1", with.GPUs(2), with.Gang("both"), with.Scheduler("batch"))
	c.Pod("foreign", with.Scheduler("other"))
	c.Start(configured("profiles: [{schedulerName: default-scheduler}, {schedulerName: batch}]"))
	c.Binds("both", 2)
	c.Pod("over", with.GPUs(1), with.Queue("team"), with.Scheduler("batch"))
	c.refused("over", "WaitingForQueue")
	c.Pod("urgent", with.GPUs(8), with.Priority(10), with.Scheduler("batch"))
	c.Binds("urgent", 1)
	c.evicted("both-0", "both-1")
	assert.Empty(t, c.Condition("foreign").Status, "another scheduler's pod is left alone")

	c.scene("bare zeros and another scheduler's plugin do not stop the start")
	c.Node("n0")
	c.Start(harness.Args("Coscheduling", "{reserveAfter: 0, partialGangTimeout: 0}"), harness.Args("GPUPreemption", "minRuntime: 0"),
		harness.Args("NodeResourcesAllocatable", "mode: Least"))
	c.Ready()
	assert.Contains(t, c.Log(), `there is no plugin \"NodeResourcesAllocatable\"`)

	c.scene("bad arguments stop the start")
	for _, bad := range []struct{ plugin, args, path, allowed string }{
		{"Coscheduling", "reserveAfer: 1m", "args.reserveAfer", "reserveAfter"},
		{"Coscheduling", "partialGangTimeout: -1s", "args.partialGangTimeout", "0 or more"},
		{"Coscheduling", "brokenGangTimeout: -1s", "args.brokenGangTimeout", "0 or more"},
		{"Coscheduling", "groupPriorityClasses: ['high, low']", "args.groupPriorityClasses[0]", "one PriorityClass"},
		{"GPUPreemption", "minRuntime: soon", "args.minRuntime", "duration"},
		{"GPUPreemption", "minRuntime: 300", "args.minRuntime", "needs a unit"},
		{"GpuPreemption", "dryRun: true", "name", "did you mean GPUPreemption?"},
		{"GPUPacking", "gpuResources: [cpu]", "args.gpuResources[0]", "extended resource"},
		{"LoadAware", "thresholds: {cpu: 150}", "args.thresholds.cpu", "100"},
		{"LoadAware", "source: Graphite", "args.source", "Prometheus"},
	} {
		err := c.StartError(harness.Args(bad.plugin, bad.args))
		assert.ErrorContains(t, err, "profiles[0].pluginConfig[0]."+bad.path)
		assert.ErrorContains(t, err, bad.allowed)
	}
}
