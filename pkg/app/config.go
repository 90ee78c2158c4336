package app

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"go.yaml.in/yaml/v3"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// ReadConfig decodes a KubeSchedulerConfiguration with muster's defaults, and checks it. The warnings name what has no effect.
func ReadConfig(document []byte) (configuration *schedulerconfig.KubeSchedulerConfiguration, warnings []string, err error) {
	InstallDefaults()
	configuration = &schedulerconfig.KubeSchedulerConfiguration{}
	_, kind, err := scheme.Codecs.UniversalDecoder().Decode(document, nil, configuration)
	if err == nil {
		configuration.APIVersion = kind.GroupVersion().String()
		warnings, err = check(document, configuration, nil)
		err = errors.Join(err, validation.ValidateKubeSchedulerConfiguration(configuration))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the scheduler's configuration: %w", err)
	}
	return configuration, warnings, nil
}

// checkFile checks the file of --config, if there is one.
func checkFile(logger klog.Logger, file string, outOfTree outOfTreePlugins) (warnings []string, err error) {
	if file == "" {
		return nil, nil
	}
	if info, err := os.Stat(file); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return nil, fmt.Errorf("--config is read more than once, so it cannot be the pipe %s: save it to a file", file)
	}
	others, err := outOfTree()
	if err != nil {
		return nil, err
	}
	InstallDefaults()
	document, err := os.ReadFile(file)
	var configuration *schedulerconfig.KubeSchedulerConfiguration
	if err == nil {
		configuration, err = options.LoadConfigFromFile(logger, file)
	}
	if err == nil {
		warnings, err = check(document, configuration, others)
	}
	if err != nil {
		return nil, fmt.Errorf("the scheduler's configuration: %w", err)
	}
	return warnings, nil
}

// check finds what kube-scheduler's own validation lets pass.
func check(document []byte, configuration *schedulerconfig.KubeSchedulerConfiguration, outOfTree frameworkruntime.Registry) (warnings []string, err error) {
	warnings, namesErr := checkNames(configuration, outOfTree)
	_, argsErr := decodeArgs(configuration)
	return append(warnings, unreadDocuments(document)...), errors.Join(namesErr, argsErr)
}

// unreadDocuments names what follows a "---". kube-scheduler drops it without a word, so such files are in use.
func unreadDocuments(text []byte) (warnings []string) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for first := true; ; first = false {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return warnings
		}
		if body := document.Content[0]; !first && body.ShortTag() != "!!null" {
			warnings = append(warnings, fmt.Sprintf("line %d: only the first YAML document is read", body.Line))
		}
	}
}
