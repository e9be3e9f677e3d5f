package compute

import (
	"reflect"
	"strconv"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/errs"
)

func checkRange(field string, value, least, most int) error {
	if value < least || value > most {
		return errs.Bad("%s is %d; it must be from %d to %d", field, value, least, most)
	}
	return nil
}

func checkPowerOfTwo(field string, value, most int) error {
	if value < 1 || value > most || value&(value-1) != 0 {
		return errs.Bad("%s is %d; it must be a power of two from 1 to %d", field, value, most)
	}
	return nil
}

// count returns such as "1 byte" or "2 bytes".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// plainTypes holds structs that were found to be plain, each in the place that
// its address picks. A map would allocate when it first meets a type.
var plainTypes [256]atomic.Value

// isPlain reports whether t holds no pointer, so that the GPU can share it.
func isPlain(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case kind == reflect.Array:
		return isPlain(t.Elem())
	case kind != reflect.Struct:
		return kind <= reflect.Complex128
	}
	known := &plainTypes[reflect.ValueOf(t).Pointer()/32%uintptr(len(plainTypes))]
	if known.Load() == any(t) {
		return true
	}
	for i := range t.NumField() {
		if !isPlain(t.Field(i).Type) {
			return false
		}
	}
	known.Store(t)
	return true
}
