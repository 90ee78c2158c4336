package main

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// edit replaces some text in the copy of one of Kubernetes' files.
type edit struct{ file, old, updated string }

const serverFile = "test/integration/framework/test_server.go"

// edits are all that differs from upstream, but for import paths. No test is edited.
var edits = []edit{
	{"test/integration/util/util.go", "scheduler.New(", "swap.New("},
	{"cmd/kube-scheduler/app/testing/testserver.go", "app.Setup(", "swap.Setup("},
	// This is the time that an API server has to start. Several that start at once on few cores need more.
	{serverFile, "10*time.Second", "2*time.Minute"},
	// Each API server would leave a file in /tmp.
	{serverFile, `os.CreateTemp("/tmp",`, "os.CreateTemp(certDir,"},
	// Hundreds of API servers are started, and half of each start would go on keys and on OpenAPI, which no test reads.
	{serverFile, "utils.NewPrivateKey()", "swap.SigningKey()"},
	{serverFile, "opts.Complete(ctx)", "swap.ReuseCertificate(opts).Complete(ctx)"},
	{serverFile, "kubeAPIServerConfig.Complete()", "swap.WithoutOpenAPI(kubeAPIServerConfig).Complete()"},
}

const swapImport = `import "` + module + `/test/conformance/swap"`

var packageClause = regexp.MustCompile(`(?m)^package \w+`)

// apply adds no line, so the line numbers in a log are upstream's.
func (e edit) apply(content []byte) ([]byte, error) {
	// Without this check, the suites could pass by testing kube-scheduler.
	if !bytes.Contains(content, []byte(e.old)) {
		return nil, fmt.Errorf("this release of Kubernetes has no %q in %s", e.old, e.file)
	}
	content = bytes.ReplaceAll(content, []byte(e.old), []byte(e.updated))
	if strings.HasPrefix(e.updated, "swap.") && !bytes.Contains(content, []byte(swapImport)) {
		content = packageClause.ReplaceAll(content, []byte("$0; "+swapImport))
	}
	return content, nil
}
