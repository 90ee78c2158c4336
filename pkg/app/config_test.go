package app

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
)

const (
	configHead = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
	configYAML = configHead + `clientConnection: {kubeconfig: /etc/é.conf}
profiles:
- pluginConfig:
  - name: GPUPreemption
    args:
      dryRun: True # to watch first
      minRuntime: 5m
      victimExitTimeout: 0
`
	configJSON = `{
	"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
	"clientConnection": {"kubeconfig": "/etc/\u00e9.conf"},
	"profiles": [{"pluginConfig": [{"name": "GPUPreemption", "args": {"dryRun": true, "minRuntime": "5m", "victimExitTimeout": 0.0}}]}]
}
`
)

func saved(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func TestAConfigurationMeansTheSameHoweverItIsSaved(t *testing.T) {
	for _, form := range []string{configYAML, "# a comment\n---\n" + configYAML + "---\n# the end\n", configJSON} {
		windows := strings.ReplaceAll(form, "\n", "\r\n")
		powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		require.NoError(t, err)
		for _, text := range []string{form, windows, "\uFEFF" + windows, powerShell, strings.ReplaceAll(form, "\n", "\r"), strings.TrimSpace(form)} {
			file := saved(t, text)
			warnings, err := checkFile(klog.Background(), file, collectPlugins())
			require.NoError(t, err, "%q", text)
			assert.Empty(t, warnings, "%q", text)
			assert.Equal(t, "/etc/é.conf", kubeconfigOf(&options.Options{ConfigFile: file}), "%q", text)

			configuration, _, err := ReadConfig([]byte(text))
			require.NoError(t, err, "%q", text)
			evictions, err := decodeArgs(configuration)
			require.NoError(t, err)
			args := evictions["default-scheduler"]
			assert.True(t, args.DryRun, "%q", text)
			assert.Equal(t, 5*time.Minute, args.MinRuntime.Duration, "%q", text)
			assert.Zero(t, args.VictimExitTimeout.Duration, "%q", text)
		}
	}
}

func TestASecondDocumentIsNotDroppedInSilence(t *testing.T) {
	_, warnings, err := ReadConfig([]byte(configHead + "---\n" + configYAML))
	require.NoError(t, err)
	assert.Equal(t, []string{"line 4: only the first YAML document is read"}, warnings)
}

func TestAPipeIsRefusedByName(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	_, err := checkFile(klog.Background(), pipe, collectPlugins())
	assert.ErrorContains(t, err, "save it to a file")
}
