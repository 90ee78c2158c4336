package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

const (
	kubernetes = "k8s.io/kubernetes"
	suitesRoot = "test/integration/scheduler"
	// rootSuite names the tests that are in suitesRoot itself.
	rootSuite = "scheduler"

	module = "muster.dev/muster"
	// binaryDir has the test binary's TestMain. The copies seem to be in copiesDir, which does not exist.
	binaryDir = "test/conformance/suites"
	copiesDir = "test/conformance/upstream"
)

// copied are the folders of Kubernetes that are edited, or import one that is.
// Go lets no overlay change the module cache, so they are built as packages of this module.
var copied = []string{suitesRoot, "test/integration/util", "test/integration/framework", "cmd/kube-scheduler/app/testing"}

var testFunction = regexp.MustCompile(`(?m)^func (Test\w*)\(\w+ \*testing\.T\)`)

// sources is what must be laid over this module to build the test binary.
type sources struct {
	// files go by their paths in this module.
	files map[string][]byte
	tests []testID
}

// readUpstream makes the sources from Kubernetes' module.
func readUpstream(upstream fs.FS) (sources, error) {
	found := sources{files: map[string][]byte{}}
	for _, root := range copied {
		err := fs.WalkDir(upstream, root, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" {
				return err
			}
			content, err := fs.ReadFile(upstream, name)
			if err != nil {
				return err
			}
			found.add(name, redirectImports(content))
			return nil
		})
		if err != nil {
			return sources{}, err
		}
	}
	for _, edit := range edits {
		name := path.Join(copiesDir, edit.file)
		edited, err := edit.apply(found.files[name])
		if err != nil {
			return sources{}, err
		}
		found.files[name] = edited
	}
	found.files[binaryDir+"/all_test.go"] = callers(found.tests)
	return found, nil
}

// add makes a test file a plain one, so that one binary can import every suite.
func (s *sources) add(name string, content []byte) {
	stem, isTest := strings.CutSuffix(name, "_test.go")
	if isTest {
		if !strings.HasPrefix(name, suitesRoot+"/") {
			return
		}
		for _, match := range testFunction.FindAllSubmatch(content, -1) {
			s.tests = append(s.tests, testID{suite: suiteOf(path.Dir(name)), name: string(match[1])})
		}
		name = stem + "_test_.go"
	}
	s.files[path.Join(copiesDir, name)] = content
}

func suiteOf(dir string) string {
	if dir == suitesRoot {
		return rootSuite
	}
	return strings.TrimPrefix(dir, suitesRoot+"/")
}

func dirOf(suite string) string {
	if suite == rootSuite {
		return suitesRoot
	}
	return path.Join(suitesRoot, suite)
}

func redirectImports(content []byte) []byte {
	for _, root := range copied {
		for _, next := range []string{`"`, "/"} {
			content = bytes.ReplaceAll(content, []byte(`"`+path.Join(kubernetes, root)+next), []byte(`"`+path.Join(module, copiesDir, root)+next))
		}
	}
	return content
}

// callers writes the test file that calls each of upstream's tests under its own name.
func callers(tests []testID) []byte {
	var imports, functions bytes.Buffer
	for i, test := range tests {
		fmt.Fprintf(&imports, "import suite%d %q\n", i, path.Join(module, copiesDir, dirOf(test.suite)))
		fmt.Fprintf(&functions, "func %[2]s(t *testing.T) { suite%[1]d.%[2]s(t) }\n", i, test.name)
	}
	return fmt.Appendf(nil, "package suites\nimport \"testing\"\n%s%s", &imports, &functions)
}
