package screen

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheNextStepsWorkWhereverTheProgramIs(t *testing.T) {
	installed := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(installed, "kubectl-muster"), nil, 0o700))
	t.Chdir("/")
	for _, test := range []struct {
		program, path string
		want          []string
	}{
		{"muster-sandbox", installed, []string{"muster-sandbox busy"}},
		{"bin/muster-sandbox", installed, []string{"bin/muster-sandbox busy"}},
		{"bin/muster-sandbox", "", []string{"bin/muster-sandbox busy", `export PATH=/bin:"$PATH"`}},
		{"/my tools/sandbox", "", []string{"'/my tools/sandbox' busy", `export PATH='/my tools':"$PATH"`}},
	} {
		t.Setenv("PATH", test.path)
		var shown strings.Builder
		New(&shown).NextSteps(test.program)
		var commands []string
		for line := range strings.SplitSeq(shown.String(), "\n") {
			if command, found := strings.CutPrefix(line, "    "); found {
				commands = append(commands, command)
			}
		}
		assert.Equal(t, append(test.want, "kubectl muster jobs -A", "kubectl muster why -n NAMESPACE gang/NAME", "kubectl muster ui"), commands)
	}
}
