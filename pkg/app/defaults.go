package app

import (
	"encoding/json"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	upstream "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// kube-scheduler's 50 requests a second would cap the whole scheduler. Writes in flight are bounded instead.
const defaultQPS, defaultBurst = 2000, 4000

// InstallDefaults replaces upstream's defaulter, which is the only way into its reading of a configuration.
var InstallDefaults = sync.OnceFunc(func() {
	scheme.Scheme.AddTypeDefaultingFunc(&configv1.KubeSchedulerConfiguration{}, func(object any) {
		setDefaults(object.(*configv1.KubeSchedulerConfiguration))
	})
})

func setDefaults(configuration *configv1.KubeSchedulerConfiguration) {
	if connection := &configuration.ClientConnection; connection.QPS == 0 {
		connection.QPS = defaultQPS
		if connection.Burst == 0 {
			connection.Burst = defaultBurst
		}
	}
	if len(configuration.Profiles) == 0 {
		configuration.Profiles = []configv1.KubeSchedulerProfile{{}}
	}
	for i := range configuration.Profiles {
		profile := &configuration.Profiles[i]
		if profile.Plugins == nil {
			profile.Plugins = &configv1.Plugins{}
		}
		for _, plugin := range plugins {
			plugin.addTo(profile)
		}
		disable(&profile.Plugins.MultiPoint, names.GangScheduling)
	}
	upstream.SetObjectDefaults_KubeSchedulerConfiguration(configuration)
}

// addTo turns the plugin on, unless the profile has turned it off.
func (p *plugin) addTo(profile *configv1.KubeSchedulerProfile) {
	multiPoint := &profile.Plugins.MultiPoint
	if p.replaces != "" {
		// What a configuration says of the old plugin holds for the new one, unless it turns the new one off.
		if !has(multiPoint.Disabled, p.name) {
			if has(multiPoint.Enabled, p.name) {
				drop(&multiPoint.Disabled, p.replaces) // the swap is spelled out, as --write-config-to does
			}
			for _, set := range []*configv1.PluginSet{multiPoint, &profile.Plugins.PostFilter, &profile.Plugins.Score} {
				set.Enabled, set.Disabled = rename(set.Enabled, p.replaces, p.name), rename(set.Disabled, p.replaces, p.name)
			}
			drop(&profile.Plugins.PreEnqueue.Enabled, p.replaces)
		}
		disable(multiPoint, p.replaces)
	}
	if !has(multiPoint.Disabled, p.name) && !has(multiPoint.Disabled, "*") && !has(multiPoint.Enabled, p.name) {
		multiPoint.Enabled = append(multiPoint.Enabled, configv1.Plugin{Name: p.name})
	}
	if at := slices.IndexFunc(multiPoint.Enabled, named(p.name)); at >= 0 && multiPoint.Enabled[at].Weight == nil && p.weight > 0 {
		multiPoint.Enabled[at].Weight = new(p.weight)
	}
	// Spelled out, the defaults show in --write-config-to and /configz.
	if !slices.ContainsFunc(profile.PluginConfig, func(entry configv1.PluginConfig) bool { return entry.Name == p.name }) {
		args := p.newArgs()
		args.Default()
		if raw, err := json.Marshal(args); err == nil {
			profile.PluginConfig = append(profile.PluginConfig, configv1.PluginConfig{Name: p.name, Args: runtime.RawExtension{Raw: raw}})
		}
	}
}

func named(name string) func(configv1.Plugin) bool {
	return func(plugin configv1.Plugin) bool { return plugin.Name == name }
}

func has(list []configv1.Plugin, name string) bool { return slices.ContainsFunc(list, named(name)) }

func drop(list *[]configv1.Plugin, name string) { *list = slices.DeleteFunc(*list, named(name)) }

func disable(set *configv1.PluginSet, name string) {
	if !has(set.Disabled, name) {
		set.Disabled = append(set.Disabled, configv1.Plugin{Name: name})
	}
}

func rename(list []configv1.Plugin, old, name string) []configv1.Plugin {
	if at := slices.IndexFunc(list, named(old)); at >= 0 && !has(list, name) {
		list[at].Name = name
	}
	drop(&list, old)
	return list
}
