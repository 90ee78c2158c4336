package adapter

import (
	"fmt"
	"reflect"
	"unsafe"
)

// privateField returns the address of an unexported field, by its path from a struct that object points to.
// Kubernetes offers no other way to the few that muster needs. The error names what a new release has moved.
func privateField[Field, Object any](object Object, path ...string) (*Field, error) {
	value := reflect.ValueOf(object)
	for _, name := range path {
		if value.Kind() != reflect.Pointer || value.Elem().Kind() != reflect.Struct {
			return nil, fmt.Errorf("%T has no field %v", object, path)
		}
		value = value.Elem().FieldByName(name)
	}
	if !value.IsValid() || value.Type() != reflect.TypeFor[Field]() {
		return nil, fmt.Errorf("%T has no field %v of type %v", object, path, reflect.TypeFor[Field]())
	}
	return (*Field)(unsafe.Pointer(value.UnsafeAddr())), nil //nolint:gosec // the type has just been checked
}
