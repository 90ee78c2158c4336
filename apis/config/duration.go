package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// spellDurations rewrites each bare 0 in the JSON of a type as "0s", because metav1.Duration reads only strings.
// It reports any other number, whose unit nobody can know, and writes "0s" there too, so that it is reported once.
func spellDurations(valueType reflect.Type, value json.RawMessage, path *field.Path) (json.RawMessage, field.ErrorList) {
	valueType = pointee(valueType)
	if valueType == reflect.TypeFor[metav1.Duration]() {
		return spellDuration(value, path)
	}
	var fields map[string]json.RawMessage
	if valueType.Kind() != reflect.Struct || json.Unmarshal(value, &fields) != nil {
		return value, nil
	}
	types := map[string]reflect.Type{}
	for member := range valueType.Fields() {
		types[jsonName(member)] = member.Type
	}
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fieldType, known := types[name]; known {
			spelt, faults := spellDurations(fieldType, fields[name], path.Child(name))
			fields[name], errs = spelt, append(errs, faults...)
		}
	}
	object, _ := json.Marshal(fields) // each field is valid JSON
	return object, errs
}

func spellDuration(value json.RawMessage, path *field.Path) (json.RawMessage, field.ErrorList) {
	zero := json.RawMessage(`"0s"`)
	switch number, err := strconv.ParseFloat(string(value), 64); {
	case err != nil:
		return value, nil
	case number == 0:
		return zero, nil
	default:
		return zero, field.ErrorList{field.Invalid(path, value, fmt.Sprintf("a duration other than 0 needs a unit, such as %[1]ss, %[1]sm or %[1]sh", value))}
	}
}

func notNegative(duration *metav1.Duration, path *field.Path) field.ErrorList {
	if duration.Duration < 0 {
		return field.ErrorList{field.Invalid(path, duration.Duration.String(), "must be 0 or more")}
	}
	return nil
}
