// Package manifests holds what an administrator applies, so that the tests and
// the sandbox run on the very same files.
package manifests

import "embed"

// FS has crds/*.yaml, rbac.yaml, admission.yaml, examples/*.yaml and examples/devices/*.yaml.
//
//go:embed crds/*.yaml rbac.yaml admission.yaml examples/*.yaml examples/devices/*.yaml
var FS embed.FS
