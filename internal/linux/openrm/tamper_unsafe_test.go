package openrm_test

import (
	"unsafe"

	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
)

// tamper changes the answer of every ioctl with this number.
func tamper[T any](b *board, request ioctl.Request, change func(*T)) {
	b.answers[request.Number] = func(arg uintptr) { change(*(**T)(unsafe.Pointer(&arg))) }
}

// tamperCommand changes the answer of every such command.
func tamperCommand[T any](b *board, command ioctl.Request, change func(*T)) {
	tamper(b, abi.Control, func(args *abi.ControlArgs) {
		if args.Cmd == command.Number {
			change(*(**T)(unsafe.Pointer(&args.Params)))
		}
	})
}

// behind returns what an ioctl argument points to.
func behind[T any](p ioctl.Pointer) *T { return *(**T)(unsafe.Pointer(&p)) }
