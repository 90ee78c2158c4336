package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// The binaries stay here between runs, so that Go links only what has changed.
const (
	outputDir  = "bin/conformance"
	testBinary = "suites.test"
)

func goCommand(ctx context.Context, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "go", args...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(output)), nil
}

// loadSources reads the release of Kubernetes that go.mod names, and downloads it if it must.
func loadSources(ctx context.Context) (sources, error) {
	dir, err := goCommand(ctx, "list", "-f", "{{.Module.Dir}}", kubernetes+"/pkg/scheduler")
	if err != nil {
		return sources{}, err
	}
	return readUpstream(os.DirFS(dir))
}

// build puts etcd and the test binary in outputDir.
func build(ctx context.Context, files map[string][]byte) error {
	scratch, err := os.MkdirTemp("", "conformance")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	overlay, err := writeOverlay(scratch, files)
	if err != nil {
		return err
	}
	_, err = goCommand(ctx, "build", "-ldflags=-s", "-o", filepath.Join(outputDir, "etcd"), "go.etcd.io/etcd/server/v3")
	if err != nil {
		return err
	}
	_, err = goCommand(ctx, "test", "-c", "-vet=off", "-ldflags=-s", "-tags=conformance", "-overlay", overlay, "-o", filepath.Join(outputDir, testBinary), "./"+binaryDir)
	return err
}

// writeOverlay writes the files to dir, and returns the argument of go's -overlay.
func writeOverlay(dir string, files map[string][]byte) (string, error) {
	replace := map[string]string{}
	for name, content := range files {
		replace[name] = filepath.Join(dir, strconv.Itoa(len(replace))+".go")
		err := os.WriteFile(replace[name], content, 0o600)
		if err != nil {
			return "", err
		}
	}
	content, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, "overlay.json")
	return overlay, os.WriteFile(overlay, content, 0o600)
}
