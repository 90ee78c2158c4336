// Package imagename gives every spelling of a container image one name.
package imagename

import (
	"cmp"
	_ "crypto/sha256" // A digest parses only if its algorithm is linked in.
	_ "crypto/sha512"
	"errors"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

const dockerHub = "docker.io"

// Name is a normalized image. A spelling with both a tag and a digest has both
// forms; one that does not parse has neither.
type Name struct {
	// Tagged is like docker.io/library/redis:latest.
	Tagged string
	// Digested is like docker.io/library/redis@sha256:….
	Digested string
}

// Pulled returns the form that a runtime pulls: a digest overrules a tag.
func (n Name) Pulled() string {
	return cmp.Or(n.Digested, n.Tagged)
}

// Normalizer normalizes names. The zero value knows no mirrors.
type Normalizer struct {
	mirrors []mirror // longest prefix first
}

type mirror struct{ prefix, origin string }

// NewNormalizer takes, for each registry, the locations that serve its images.
func NewNormalizer(mirrors map[string][]string) (Normalizer, error) {
	var n Normalizer
	for registry, locations := range mirrors {
		origin, err := Prefix(registry)
		if err != nil {
			return Normalizer{}, err
		}
		// A registry maps to itself, in case it lies under another's mirror.
		n.mirrors = append(n.mirrors, mirror{origin, origin})
		for _, location := range locations {
			prefix, err := Prefix(location)
			if err != nil {
				return Normalizer{}, err
			}
			n.mirrors = append(n.mirrors, mirror{prefix, origin})
		}
	}
	slices.SortFunc(n.mirrors, func(a, b mirror) int { return len(b.prefix) - len(a.prefix) })
	return n, nil
}

// Prefix returns what the repositories at a location start with, the last slash included.
func Prefix(location string) (string, error) {
	host, path, _ := strings.Cut(location+"/", "/")
	prefix := canonicalHost(host) + "/" + path
	// A first part that is no host would be taken for a Docker Hub account.
	example := prefix + "some/image"
	if named, err := reference.ParseNormalizedNamed(example); err != nil || named.Name() != example {
		return "", errors.New(`must be a registry host with an optional port and path, such as "mirror.example:5000/hub"`)
	}
	return prefix, nil
}

// Normalize returns the zero Name if image does not parse.
func (n Normalizer) Normalize(image string) Name {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return Name{}
	}
	repository := n.repository(named)
	var name Name
	if digested, ok := named.(reference.Digested); ok {
		name.Digested = repository + "@" + digested.Digest().String()
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		name.Tagged = repository + ":" + tagged.Tag()
	}
	return name
}

func (n Normalizer) repository(named reference.Named) string {
	repository := canonicalHost(reference.Domain(named)) + "/" + reference.Path(named)
	for _, mirror := range n.mirrors {
		if rest, ok := strings.CutPrefix(repository, mirror.prefix); ok {
			repository = mirror.origin + rest
			break
		}
	}
	if rest, ok := strings.CutPrefix(repository, dockerHub+"/"); ok && !strings.Contains(rest, "/") {
		return dockerHub + "/library/" + rest
	}
	return repository
}

func canonicalHost(host string) string {
	if !strings.ContainsAny(host, ".:") {
		return host // Only its capitals may mark it as a host.
	}
	host = strings.ToLower(host)
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return dockerHub
	}
	return host
}
