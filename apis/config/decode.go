// Package config holds the arguments of muster's plugins, as they stand under
// pluginConfig in a KubeSchedulerConfiguration.
package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// The names of the plugins.
const (
	Coscheduling            = "Coscheduling"
	QueueCapacity           = "QueueCapacity"
	GPUPreemption           = "GPUPreemption"
	GPUPacking              = "GPUPacking"
	LoadAware               = "LoadAware"
	NormalizedImageLocality = "NormalizedImageLocality"
)

// Args is a pointer to the arguments of one plugin.
type Args interface {
	// Default fills in what was left out.
	Default()
	// Validate reports every invalid field of defaulted arguments.
	Validate(path *field.Path) field.ErrorList
}

// Decode reads what the framework hands to a plugin's constructor into args,
// then defaults and validates it. A duration may be a bare 0. Errors name the field, under path.
func Decode(raw runtime.Object, args Args, path *field.Path) error {
	switch raw := raw.(type) {
	case nil:
	case *runtime.Unknown:
		document, err := yaml.YAMLToJSONStrict(raw.Raw)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		argsType := reflect.TypeOf(args).Elem()
		document, errs := spellDurations(argsType, document, path)
		root := func(value json.RawMessage) json.RawMessage { return value }
		if errs = append(errs, locate(argsType, document, root, path)...); len(errs) > 0 {
			return errs.ToAggregate()
		}
		if err := strictjson.UnmarshalCaseSensitivePreserveInts(document, args); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	default:
		return fmt.Errorf("%s: want JSON or YAML, got %T", path, raw)
	}
	args.Default()
	return args.Validate(path).ToAggregate()
}

// locate finds the fields that do not decode by trying each one alone, because
// the errors of durations and quantities do not say where they stand. wrap puts
// value back at its place in an otherwise empty document.
func locate(argsType reflect.Type, value json.RawMessage, wrap func(json.RawMessage) json.RawMessage, path *field.Path) field.ErrorList {
	decode := func(value json.RawMessage) (unknown bool, err error) {
		strict, err := strictjson.UnmarshalStrict(wrap(value), reflect.New(argsType).Interface())
		return len(strict) > 0, err
	}
	unknown, err := decode(value)
	if !unknown && err == nil {
		return nil
	}
	var fields map[string]json.RawMessage
	if emptyUnknown, emptyErr := decode(json.RawMessage("{}")); !emptyUnknown && emptyErr == nil && json.Unmarshal(value, &fields) == nil {
		var errs field.ErrorList
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			errs = append(errs, locate(argsType, fields[name], func(inner json.RawMessage) json.RawMessage {
				object, _ := json.Marshal(map[string]json.RawMessage{name: inner}) // inner is valid JSON
				return wrap(object)
			}, path.Child(name))...)
		}
		return errs
	}
	if err != nil {
		return field.ErrorList{field.Invalid(path, value, err.Error())}
	}
	return field.ErrorList{field.Forbidden(path, "unknown field; the fields are "+strings.Join(fieldPaths(argsType, ""), ", "))}
}

// fieldPaths lists the fields of a struct, those of this package's structs included.
func fieldPaths(structType reflect.Type, prefix string) []string {
	var paths []string
	for member := range structType.Fields() {
		name, inner := jsonName(member), pointee(member.Type)
		switch {
		case name == "":
		case inner.Kind() == reflect.Struct && inner.PkgPath() == structType.PkgPath():
			paths = append(paths, fieldPaths(inner, prefix+name+".")...)
		default:
			paths = append(paths, prefix+name)
		}
	}
	return paths
}

func jsonName(member reflect.StructField) string {
	name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
	return name
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
