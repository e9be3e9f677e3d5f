// Package nvgpu drives the GPUs of Jetson Linux 35, 36 and 39, through the kernel
// drivers nvgpu (the GPU), nvmap (memory) and host1x or nvhost (syncpoints).
// Package linux gives the rules for system calls and their failures, and package
// abi has the ioctls and all that differs between releases.
//
// # Objects
//
// A device is an open control node. Memory is an nvmap handle with its dma-buf.
// A group is a TSG, the kernel's unit of scheduling and of fault recovery. The
// kernel cannot revive a TSG, so Stop closes it with its channels and Restart
// opens new ones, while the group and channel values stay the same. One life of
// a group, from its creation or Restart until its Stop, is an epoch. One life of
// a channel is a run.
//
// # Syncpoints
//
// Each run has a syncpoint, a 32-bit counter that wraps and does not start at
// zero. Every operation adds one to the channel's Status.Finished and then one
// to the syncpoint. So each operation's number stands for a threshold of the
// syncpoint, on which the CPU can sleep and of which a fence can be made.
//
// When a channel dies, the kernel advances its syncpoint by a fixed step, so that
// nobody waits for ever. That has two consequences. A fence signals although its
// work never ran, so the driver keeps a ledger of fences to tell the two cases
// apart (ledger.go). And a fence that is further ahead than the step does not
// signal at all, so the driver makes the kernel take more steps (far_fence.go).
//
// The GPU cannot wait for a fence that is no syncpoint. The CPU does, and passes the
// signal on through the channel's Status (linux.Relay).
//
// # What sessions share
//
// The ledger and the knowledge that a GPU is lost belong to the value that [New]
// returns. A resource manager opens a session for each client on one such value,
// so failure travels between its clients too. Their Status memory is theirs to
// write at any time. Nothing here indexes, loops or allocates without a bound by
// what it reads there.
package nvgpu

import (
	"strings"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

const (
	gpuDirectory  = "/dev/nvgpu"
	legacyControl = "/dev/nvhost-ctrl-gpu"
	nvmapNode     = "/dev/nvmap"
)

// nvmapAccess is all that nvmap's ioctls need, and some images allow no more.
const nvmapAccess = sys.ReadOnly

// New returns the driver. It touches nothing until it is asked for its GPUs.
func New() linux.Driver { return new(driver) }

type driver struct {
	ledger ledger
	kept   linux.KeptAccess
	known  linux.KnownGPUs
}

func (*driver) NotFound() error {
	return errs.New(errs.DeviceNotFound,
		"there is no GPU under %s: on a Jetson load the nvgpu module (sudo modprobe nvgpu); start a container "+
			"with --runtime nvidia, or with --device for %s/igpu0/ctrl, %s and %s (on Jetson Linux 35, %s)",
		gpuDirectory, gpuDirectory, nvmapNode, abi.R36.FenceNode, abi.R35.FenceNode)
}

func (d *driver) Find(gate *linux.Gate) ([]linux.GPU, error) {
	nodes, err := d.findNodes(gate)
	gpus := make([]linux.GPU, len(nodes))
	for i, node := range nodes {
		gpus[i] = node
	}
	return gpus, err
}

// findNodes lists the integrated GPUs and then the discrete ones, each by name.
func (d *driver) findNodes(gate *linux.Gate) ([]*gpuNode, error) {
	names, err := gate.List(gpuDirectory)
	if err != nil {
		return nil, err
	}
	var integrated, discrete []*gpuNode
	for _, name := range names {
		directory := gpuDirectory + "/" + name
		node := &gpuNode{driver: d, control: directory + "/ctrl", power: directory + "/power"}
		if address, ok := strings.CutPrefix(name, "dgpu-"); ok {
			node.pci = address
			discrete = append(discrete, node)
		} else if strings.HasPrefix(name, "igpu") {
			integrated = append(integrated, node)
		}
	}
	if nodes := append(integrated, discrete...); len(nodes) > 0 {
		return nodes, nil
	}

	// Release 32 has only the old name, and so may a container.
	if _, exists, err := gate.Stat(legacyControl); !exists {
		return nil, err
	}
	return []*gpuNode{{driver: d, control: legacyControl}}, nil
}
