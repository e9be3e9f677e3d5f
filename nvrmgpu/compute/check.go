package compute

import (
	"reflect"
	"strconv"
	"sync"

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

// plainTypes remembers isPlain for arrays and structs, by reflect.Type.
var plainTypes sync.Map

// isPlain reports whether t holds no pointer, so that the GPU can share it.
func isPlain(t reflect.Type) bool {
	if kind := t.Kind(); kind != reflect.Array && kind != reflect.Struct {
		return kind <= reflect.Complex128
	}
	if plain, known := plainTypes.Load(t); known {
		return plain.(bool)
	}
	plain := true
	for todo := []reflect.Type{t}; plain && len(todo) > 0; todo = todo[1:] {
		switch part := todo[0]; part.Kind() {
		case reflect.Array:
			todo = append(todo, part.Elem())
		case reflect.Struct:
			for i := range part.NumField() {
				todo = append(todo, part.Field(i).Type)
			}
		default:
			plain = part.Kind() <= reflect.Complex128
		}
	}
	plainTypes.LoadOrStore(t, plain) // Store would add to the size of firmware.
	return plain
}
