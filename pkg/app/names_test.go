package app

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	upstream "k8s.io/kubernetes/cmd/kube-scheduler/app"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

func checkProfile(t *testing.T, profile string, extra ...upstream.Option) (warnings []string, err error) {
	t.Helper()
	return checkFile(klog.Background(), saved(t, configHead+"profiles: ["+profile+"]"), collectPlugins(extra...))
}

func withArgsFor(name string) string {
	return fmt.Sprintf("{pluginConfig: [{name: %q, args: {}}]}", name)
}

func TestANearMissIsRefusedWithTheRightName(t *testing.T) {
	for written, meant := range map[string]string{
		"GpuPreemption": "GPUPreemption", "gpu-preemption": "GPUPreemption", "GPU Preemption": "GPUPreemption",
		"GPUPremption": "GPUPreemption", "GPUPremptoin": "GPUPreemption", "GPUPreemptionArgs": "GPUPreemption",
		"CoScheduling": "Coscheduling", "CoschedulingPlugin": "Coscheduling", "LaodAware": "LoadAware",
		"QueuesCapacity": "QueueCapacity", "GPUPackign": "GPUPacking", "NormalisedImageLocality": "NormalizedImageLocality",
		"NodeResourceFit": "NodeResourcesFit", "podTopologySpread": "PodTopologySpread", "DefaultPremption": "DefaultPreemption",
	} {
		_, err := checkProfile(t, withArgsFor(written))
		assert.ErrorContains(t, err, fmt.Sprintf("profiles[0].pluginConfig[0].name: Invalid value: %q: there is no such plugin; did you mean %s?", written, meant))
	}
}

func TestANearMissIsRefusedWherePluginsAreTurnedOnAndOff(t *testing.T) {
	for plugins, want := range map[string]string{
		"{multiPoint: {disabled: [{name: GpuPreemption}]}}":    "profiles[0].plugins.multiPoint.disabled",
		"{postFilter: {disabled: [{name: DefaultPremption}]}}": "profiles[0].plugins.postFilter.disabled",
		"{score: {enabled: [{name: GpuPacking, weight: 3}]}}":  "profiles[0].plugins.score.enabled",
	} {
		_, _, err := ReadConfig([]byte(configHead + "profiles: [{plugins: " + plugins + "}]"))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "did you mean")
	}
}

func TestOtherSchedulersPluginsOnlyWarn(t *testing.T) {
	for _, name := range []string{
		"CapacityScheduling", "NodeResourcesAllocatable", "TargetLoadPacking", "PreemptionToleration", "NodeMetadata", "PodState", "QOSSort",
		"LoadAwareScheduling", "NodeResourcesFitPlus", "ElasticQuota", "NodeLabel", "NodeResourcesLeastAllocated", "SelectorSpread", "EBSLimits",
	} {
		warnings, err := checkProfile(t, withArgsFor(name))
		require.NoError(t, err, name)
		assert.Equal(t, []string{fmt.Sprintf("profiles[0].pluginConfig[0].name: there is no plugin %q", name)}, warnings)
	}
}

func TestKnownNamesDrawNoWarning(t *testing.T) {
	profiles := []string{"{}", `{plugins: {score: {disabled: [{name: "*"}]}}}`}
	for _, name := range knownNames(nil) {
		profiles = append(profiles, withArgsFor(name))
	}
	for _, profile := range profiles {
		warnings, err := checkProfile(t, profile)
		require.NoError(t, err, profile)
		assert.Empty(t, warnings, profile)
	}
}

func TestOutOfTreePluginsAreKnown(t *testing.T) {
	extra := []upstream.Option{upstream.WithPlugin("CPUPacking", nil), upstream.WithPlugin("QuietPeriod", nil)}
	warnings, err := checkProfile(t, withArgsFor("CPUPacking"), extra...)
	require.NoError(t, err, "it is one letter from GPUPacking")
	assert.Empty(t, warnings)
	_, err = checkProfile(t, withArgsFor("QuitePeriod"), extra...)
	assert.ErrorContains(t, err, "did you mean QuietPeriod?")
}

func TestAnOutOfTreeOptionRunsOnce(t *testing.T) {
	runs := 0
	outOfTree := collectPlugins(func(frameworkruntime.Registry) error {
		runs++
		return nil
	})
	for range 2 {
		_, err := outOfTree()
		require.NoError(t, err)
	}
	assert.Equal(t, 1, runs)
}
