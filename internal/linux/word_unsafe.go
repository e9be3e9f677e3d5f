package linux

import (
	"unsafe"

	"github.com/nvrm-go/nvrm/internal/backend"
)

// WordAt returns the 32-bit word at an aligned offset of a mapping.
func WordAt(mapping []byte, offset int) *uint32 {
	return (*uint32)(unsafe.Pointer(&mapping[offset : offset+4][0]))
}

// LongAt returns the 64-bit word at an aligned offset of a mapping.
func LongAt(mapping []byte, offset int) *uint64 {
	return (*uint64)(unsafe.Pointer(&mapping[offset : offset+8][0]))
}

// StatusAt returns the Status at an aligned offset of a mapping.
func StatusAt(mapping []byte, offset int) *backend.Status {
	return (*backend.Status)(unsafe.Pointer(&mapping[offset : offset+backend.StatusBytes][0]))
}

// NotifierAt returns the Notifier at an aligned offset of a mapping.
func NotifierAt(mapping []byte, offset int) *backend.Notifier {
	return (*backend.Notifier)(unsafe.Pointer(&mapping[offset:][:unsafe.Sizeof(backend.Notifier{})][0]))
}
