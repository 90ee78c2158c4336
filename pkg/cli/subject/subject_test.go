package subject

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for want, args := range map[string][]string{
		"pod ns/a": {"a"}, "job ns/a": {"Job.batch/a"}, "gang ns/a": {"podgroup", "a"}, "gang ns/b": {"podgroups.scheduling.volcano.sh/b"},
		"sts ns/a": {"STS/a"}, "jobs.batch.volcano.sh ns/a": {"jobs.batch.volcano.sh", "a"},
	} {
		named, err := Parse("ns", args)
		require.NoError(t, err)
		assert.Equal(t, want, named.String())
	}
	for _, text := range []string{"", "/a", "job/", "job/a/b"} {
		_, err := Parse("ns", []string{text})
		assert.ErrorContains(t, err, "neither POD nor KIND/NAME", text)
	}
}
