package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func decodeText(text string, args Args) error {
	return Decode(&runtime.Unknown{Raw: []byte(text)}, args, field.NewPath("args"))
}

func TestDecodeFillsInOnlyWhatIsLeftOut(t *testing.T) {
	for _, raw := range []runtime.Object{nil, &runtime.Unknown{}, &runtime.Unknown{Raw: []byte("{}")}} {
		var gangs CoschedulingArgs
		require.NoError(t, Decode(raw, &gangs, field.NewPath("args")))
		assert.EqualValues(t, 60, *gangs.PermitWaitingTimeSeconds)
		assert.Equal(t, 10*time.Minute, gangs.ReserveAfter.Duration)
		assert.Equal(t, 10*time.Minute, gangs.PartialGangTimeout.Duration)
		assert.EqualValues(t, 10, *gangs.MaxReservedPercent)
	}

	var gangs CoschedulingArgs
	require.NoError(t, decodeText("apiVersion: kubescheduler.config.k8s.io/v1\nkind: CoschedulingArgs\nreserveAfter: 0s", &gangs))
	assert.Zero(t, gangs.ReserveAfter.Duration, "0 turns it off")
	assert.Equal(t, 10*time.Minute, gangs.PartialGangTimeout.Duration)

	var evictions GPUPreemptionArgs
	require.NoError(t, decodeText(`{"dryRun": true}`, &evictions))
	assert.True(t, evictions.DryRun)
	assert.Zero(t, evictions.MinRuntime.Duration)
	assert.Equal(t, 2*time.Minute, evictions.VictimExitTimeout.Duration)
}

func TestDecodeNamesEveryFault(t *testing.T) {
	for _, test := range []struct {
		args Args
		text string
		want []string
	}{
		{&CoschedulingArgs{}, "reserve: 1m", []string{"args.reserve:", "unknown field", "reserveAfter"}},
		{&CoschedulingArgs{}, "ReserveAfter: 1m", []string{"args.ReserveAfter", "unknown field"}},
		{&CoschedulingArgs{}, "reserveAfter: soon", []string{"args.reserveAfter", "duration"}},
		{&CoschedulingArgs{}, "{reserveAfter: -1s, permitWaitingTimeSeconds: 0}", []string{"args.reserveAfter", "args.permitWaitingTimeSeconds"}},
		{&CoschedulingArgs{}, "{permitWaitingTimeSeconds: 1.5, other: 1}", []string{"args.permitWaitingTimeSeconds", "args.other"}},
		{&CoschedulingArgs{}, "reserveAfter: 1m\nreserveAfter: 2m", []string{"args", "reserveAfter", "already set"}},
		{&CoschedulingArgs{}, "maxReservedPercent: 101", []string{"args.maxReservedPercent", "from 0 to 100"}},
		{&CoschedulingArgs{}, "[1]", []string{"args", "array"}},
		{&GPUPreemptionArgs{}, `dryRun: "true"`, []string{"args.dryRun", "bool"}},
		{&GPUPreemptionArgs{}, "{minRuntime: -1s, victimExitTimeout: -1s}", []string{"args.minRuntime", "args.victimExitTimeout", "0 or more"}},
		{&GPUPackingArgs{}, `gpuResources: [amd.com/gpu, "*", memory]`, []string{"args.gpuResources[1]", "args.gpuResources[2]"}},
		{&QueueCapacityArgs{}, "deviceClasses: {gpu.example.com: cpu}", []string{"args.deviceClasses[gpu.example.com]", "extended resource"}},
		{&LoadAwareArgs{}, "taint: {afterwards: 1m}", []string{"args.taint.afterwards", "taint.after"}},
	} {
		err := decodeText(test.text, test.args)
		for _, want := range test.want {
			assert.ErrorContains(t, err, want, test.text)
		}
	}
}

func TestWhichResourcesAreGPUs(t *testing.T) {
	for name, want := range map[v1.ResourceName]bool{
		"nvidia.com/gpu": true, "nvidia.com/mig-1g.5gb": true, "huawei.com/Ascend910": true,
		"nvidia.com/gpumem": false, "nvidia.com/mig": false, "cpu": false,
	} {
		assert.Equal(t, want, DefaultGPUResources().Has(name), name)
	}
}
