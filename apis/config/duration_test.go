package config

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryDurationTakesABareZeroAndNoOtherBareNumber(t *testing.T) {
	for _, test := range []struct {
		args       Args
		text, path string
	}{
		{&CoschedulingArgs{}, "reserveAfter: %s", "args.reserveAfter"},
		{&CoschedulingArgs{}, "partialGangTimeout: %s", "args.partialGangTimeout"},
		{&CoschedulingArgs{}, "brokenGangTimeout: %s", "args.brokenGangTimeout"},
		{&QueueCapacityArgs{}, "usageHalfLife: %s", "args.usageHalfLife"},
		{&GPUPreemptionArgs{}, "minRuntime: %s", "args.minRuntime"},
		{&GPUPreemptionArgs{}, "victimExitTimeout: %s", "args.victimExitTimeout"},
		{&LoadAwareArgs{}, "taint: {after: %s}", "args.taint.after"},
		// These three refuse zero, however it is spelt.
		{&LoadAwareArgs{}, "interval: %s", "args.interval"},
		{&LoadAwareArgs{}, "maxAge: %s", "args.maxAge"},
		{&LoadAwareArgs{}, "{source: Prometheus, prometheus: {address: 'http://p', window: %s}}", "args.prometheus.window"},
	} {
		decode := func(value string) (Args, error) {
			args := reflect.New(reflect.TypeOf(test.args).Elem()).Interface().(Args)
			return args, decodeText(fmt.Sprintf(test.text, value), args)
		}
		want, wantErr := decode("0s")
		for _, zero := range []string{"0", "0.0", `"0"`} {
			got, err := decode(zero)
			assert.Equal(t, want, got, "%s: %s", test.path, zero)
			assert.Equal(t, wantErr, err, "%s: %s", test.path, zero)
		}
		_, err := decode("600")
		assert.EqualError(t, err, test.path+": Invalid value: 600: a duration other than 0 needs a unit, such as 600s, 600m or 600h")
	}
}

func TestABareZeroIsNotTheDefaultAndChangesNoOtherField(t *testing.T) {
	var gangs CoschedulingArgs
	require.NoError(t, decodeText("{reserveAfter: 0, maxReservedPercent: 0}", &gangs))
	assert.Zero(t, gangs.ReserveAfter.Duration)
	assert.Zero(t, *gangs.MaxReservedPercent)
	assert.Positive(t, gangs.PartialGangTimeout.Duration)
}
