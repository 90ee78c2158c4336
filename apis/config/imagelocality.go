package config

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"muster.dev/muster/pkg/policy/imagename"
)

// NormalizedImageLocalityArgs configures the image score.
type NormalizedImageLocalityArgs struct {
	metav1.TypeMeta `json:",inline"`

	// Mirrors lists, for a registry host, the hosts that serve the same images.
	// Each may have a port and a path, as in harbor.example/dockerhub.
	Mirrors map[string][]string `json:"mirrors,omitempty"`
}

// Default implements Args.
func (a *NormalizedImageLocalityArgs) Default() {}

// Validate implements Args.
func (a *NormalizedImageLocalityArgs) Validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	seen := map[string]bool{}
	check := func(location string, path *field.Path) {
		prefix, err := imagename.Prefix(location)
		switch {
		case err != nil:
			errs = append(errs, field.Invalid(path, location, err.Error()))
		case seen[prefix]:
			errs = append(errs, field.Duplicate(path, location))
		}
		seen[prefix] = true
	}
	for _, registry := range slices.Sorted(maps.Keys(a.Mirrors)) {
		path := path.Child("mirrors").Key(registry)
		check(registry, path)
		for i, mirror := range a.Mirrors[registry] {
			check(mirror, path.Index(i))
		}
	}
	return errs
}
