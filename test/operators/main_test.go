// Package operators runs other projects' real controllers against muster, on
// the sandbox. It is a module of its own, so that muster does not depend on them.
package operators

import (
	"log"
	"os"
	"os/exec"
	"testing"

	"muster.dev/muster/test/harness"
)

const (
	checkout = "../.."
	// managerPath stays between runs, so that it is linked only after a change.
	managerPath = checkout + "/bin/operator-manager"
)

func TestMain(m *testing.M) {
	build := exec.Command("go", "build", "-o", managerPath, "./manager")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		log.Fatalf("Building the manager: %v", err)
	}
	harness.Main(m)
}
