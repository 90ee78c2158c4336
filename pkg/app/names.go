package app

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/hbollon/go-edlib"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/kube-scheduler/config/v1"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// A near miss has one slip in five letters, and three at most. With more, other projects' real plugins would be near misses.
const lettersPerSlip, mostSlips = 5, 3

// checkNames refuses near misses of plugins' names. kube-scheduler ignores a name that it does not know, so a
// misspelt one would lose its dryRun, or leave its plugin on. Other unknown names may be left from another scheduler.
func checkNames(configuration *schedulerconfig.KubeSchedulerConfiguration, outOfTree frameworkruntime.Registry) (warnings []string, err error) {
	known := knownNames(outOfTree)
	var errs field.ErrorList
	for i, profile := range configuration.Profiles {
		for _, mention := range mentions(profile, field.NewPath("profiles").Index(i)) {
			if slices.Contains(known, mention.name) {
				continue
			}
			if meant, near := nearest(mention.name, known); near {
				errs = append(errs, field.Invalid(mention.path, mention.name, fmt.Sprintf("there is no such plugin; did you mean %s?", meant)))
			} else if !mention.enables { // kube-scheduler refuses to enable it
				warnings = append(warnings, fmt.Sprintf("%s: there is no plugin %q", mention.path, mention.name))
			}
		}
	}
	return warnings, errs.ToAggregate()
}

func knownNames(outOfTree frameworkruntime.Registry) []string {
	var names []string
	for _, own := range plugins {
		names = append(names, own.name)
	}
	return slices.Concat(names, slices.Sorted(maps.Keys(outOfTree)), slices.Sorted(maps.Keys(intree.NewInTreeRegistry())))
}

// mention is a place where a profile names a plugin.
type mention struct {
	name    string
	path    *field.Path
	enables bool
}

func mentions(profile schedulerconfig.KubeSchedulerProfile, path *field.Path) []mention {
	var found []mention
	for i, entry := range profile.PluginConfig {
		found = append(found, mention{name: entry.Name, path: path.Child("pluginConfig").Index(i).Child("name")})
	}
	// Going by the type covers the extension points that a later Kubernetes adds. Defaults have shifted the lists' indexes.
	for point := range reflect.TypeFor[configv1.Plugins]().Fields() {
		name, _, _ := strings.Cut(point.Tag.Get("json"), ",")
		set := reflect.ValueOf(*profile.Plugins).FieldByName(point.Name).Interface().(schedulerconfig.PluginSet)
		for _, plugin := range set.Enabled {
			found = append(found, mention{name: plugin.Name, path: path.Child("plugins", name, "enabled"), enables: true})
		}
		for _, plugin := range set.Disabled {
			if plugin.Name != "*" {
				found = append(found, mention{name: plugin.Name, path: path.Child("plugins", name, "disabled")})
			}
		}
	}
	return found
}

// nearest returns the known name that was probably meant. Of two as near, it takes the first.
func nearest(name string, known []string) (meant string, found bool) {
	fewest := mostSlips + 1
	for _, candidate := range known {
		letters := stem(candidate)
		if slips := edlib.OSADamerauLevenshteinDistance(stem(name), letters); slips < fewest && slips <= len(letters)/lettersPerSlip {
			meant, fewest = candidate, slips
		}
	}
	return meant, meant != ""
}

// stem drops case, punctuation, and the endings that people take from a plugin's type or its arguments' kind.
func stem(name string) string {
	letters := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
	return strings.TrimSuffix(strings.TrimSuffix(letters, "args"), "plugin")
}
