package nvrmgpu_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// must keeps the examples short. A real program handles its errors.
func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func closeOrLog(c io.Closer) {
	if err := c.Close(); err != nil {
		log.Print(err)
	}
}

func ExampleLib() {
	board := must(sim.New(nil))
	defer closeOrLog(board)

	// On a real board, pass nil.
	lib := must(nvrmgpu.Open(&nvrmgpu.LibOpenAttr{Backend: board.Backend()}))
	defer closeOrLog(lib)
	for _, entry := range must(lib.ListDevices()) {
		device := must(lib.OpenDevice(entry.Index, nil))
		info := must(device.Info())
		fmt.Printf("%s, %s: %d SMs of sm_%d\n", info.Chip, entry.State, info.SMCount, info.SMVersion)
		closeOrLog(device)
	}
	// Output: ga10b, attached: 16 SMs of sm_87
}

func ExampleDevice() {
	device, _, closeAll := openSimulated()
	defer closeAll()

	info := must(device.Info())
	fmt.Printf("compile with nvcc -arch=sm_%d; the kernel's ABI is %s\n", info.SMVersion, info.ABI)
	// Output: compile with nvcc -arch=sm_87; the kernel's ABI is r36
}

// A program asks what the driver can do, and never which board it has.
func ExampleCapabilities() {
	board := must(sim.New(&sim.Attr{Model: sim.RTX4090}))
	defer closeOrLog(board)
	lib := must(nvrmgpu.Open(&nvrmgpu.LibOpenAttr{Backend: board.Backend()}))
	defer closeOrLog(lib)
	device := must(lib.OpenDevice(0, nil))
	defer closeOrLog(device)

	if !must(device.Info()).Supports.ExportFence {
		fmt.Println("wait for the work before the display gets the frame")
	}
	// Output: wait for the work before the display gets the frame
}

func ExampleMemory() {
	device, _, closeAll := openSimulated()
	defer closeAll()

	memory := must(device.CreateMemory(4096, nil))
	defer closeOrLog(memory)
	must(memory.WriteAt([]byte("shared"), 10))
	fmt.Printf("%s\n", must(memory.Bytes())[10:16])
	// Output: shared
}

// A dma-buf descriptor shares memory with another driver or process.
func ExampleMemory_ExportReadOnly() {
	device, _, closeAll := openSimulated()
	defer closeAll()
	frame := must(device.CreateMemory(4096, nil))
	defer closeOrLog(frame)

	fd := must(frame.ExportReadOnly())
	defer closeOrLog(os.NewFile(uintptr(fd), "frame"))
	received := must(device.ImportMemory(fd, &nvrmgpu.ImportAttr{ReadOnly: true}))
	defer closeOrLog(received)

	must(frame.Bytes())[0] = 42
	fmt.Println(must(received.Bytes())[0], must(received.Info()).ReadOnly)
	// Output: 42 true
}

// A mapping gives memory an address on the GPU.
func ExampleMapping() {
	device, _, closeAll := openSimulated()
	defer closeAll()
	memory := must(device.CreateMemory(4096, nil))
	defer closeOrLog(memory)
	space := must(device.CreateAddressSpace(nil))
	defer closeOrLog(space)

	mapping := must(space.CreateMapping(memory, &nvrmgpu.MappingAttr{ReadOnly: true}))
	defer closeOrLog(mapping)
	info := must(mapping.Info())
	fmt.Println(info.Size, info.ReadOnly, info.Address != 0)
	// Output: 4096 true true
}

func ExampleFence() {
	device, board, closeAll := openSimulated()
	defer closeAll()
	space := must(device.CreateAddressSpace(nil))
	defer closeOrLog(space)
	group := must(device.CreateChannelGroup(nil))
	defer closeOrLog(group)
	channel := must(group.CreateChannel(space, nil))
	defer closeOrLog(channel)

	release := board.Hold() // stands for a busy GPU
	fence := must(channel.Submit(nil))
	fmt.Println(fence.Done())
	release()
	fmt.Println(fence.Wait(context.Background()))
	// Output:
	// false <nil>
	// <nil>
}

// A channel runs raw commands. These make the GPU store a number.
func ExampleChannel() {
	device, _, closeAll := openSimulated()
	defer closeAll()

	memory := must(device.CreateMemory(4096, nil))
	defer closeOrLog(memory)
	space := must(device.CreateAddressSpace(nil))
	defer closeOrLog(space)
	mapping := must(space.CreateMapping(memory, nil))
	defer closeOrLog(mapping)
	group := must(device.CreateChannelGroup(nil))
	defer closeOrLog(group)
	channel := must(group.CreateChannel(space, nil))
	defer closeOrLog(channel)

	address := must(mapping.Info()).Address
	const semaphoreMethods, release = 0x20050017, 1
	fence := must(channel.Submit([]uint32{semaphoreMethods, uint32(address), uint32(address >> 32), 42, 0, release}))
	if err := fence.Wait(context.Background()); err != nil {
		log.Print(err)
	}
	fmt.Println(must(memory.Bytes())[0])
	// Output: 42
}

func ExampleError() {
	device, _, closeAll := openSimulated()
	defer closeAll()

	_, err := device.CreateMemory(-1, nil)
	fmt.Println(errors.Is(err, nvrmgpu.ErrBadParameter))
	if e, ok := errors.AsType[*nvrmgpu.Error](err); ok {
		fmt.Printf("%s: %s\n", e.Call, e.Detail)
	}
	// Output:
	// true
	// Device.CreateMemory: size is -1; it must be at least 1
}
