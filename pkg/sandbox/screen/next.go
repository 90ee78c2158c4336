package screen

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// NextSteps points from the stories to kubectl muster and the page. It names the program as it was run, because that may be installed anywhere.
func (s *Screen) NextSteps(program string) {
	s.Heading("Next, look around a busy cluster.")
	s.Say("This starts one, with muster's page on it:")
	s.Verbatim("%s busy", shellWord(program))
	s.Say("In another terminal, with the KUBECONFIG that it prints, see the line, why work waits, and the page:")
	// kubectl finds a plugin only on PATH.
	if _, err := exec.LookPath("kubectl-muster"); err != nil && filepath.Base(program) != program {
		if dir, err := filepath.Abs(filepath.Dir(program)); err == nil {
			s.Verbatim(`export PATH=%s:"$PATH"`, shellWord(dir))
		}
	}
	s.Verbatim("kubectl muster jobs -A")
	s.Verbatim("kubectl muster why -n NAMESPACE gang/NAME")
	s.Verbatim("kubectl muster ui")
}

var plainWord = regexp.MustCompile(`^[\w./+@-]+$`)

// shellWord quotes a path that a shell would split or expand.
func shellWord(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
