package nvgpu

import (
	"errors"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// Once the kernel driver has given a GPU up, every request that needs the GPU
// fails with ENODEV. Other things give that errno too, such as a sensor that is
// off. So an ENODEV counts as the loss of the GPU only if a second request, which
// has no other reason to fail that way, agrees.

// isLost reports whether the GPU is gone for good. The gate calls it with the
// errno of every system call that has failed.
func (d *device) isLost(failure error) bool {
	if failure == syscall.ENODEV && !d.health.Lost.Load() && d.confirmLoss() {
		d.health.Lost.Store(true)
	}
	return d.health.Lost.Load()
}

func (d *device) confirmLoss() bool {
	if d.control.IsOpen() {
		return d.probe() == syscall.ENODEV
	}
	// The control node itself did not open. If it never has, its module may just
	// not be loaded yet, and a later attempt must be able to succeed.
	if !d.health.Opened.Load() {
		return false
	}
	return linux.IsErrno(d.gate.ForGPU(nil).CanOpen(d.node.control, sys.ReadWrite), syscall.ENODEV)
}

// probe reads the GPU's timer, which is the cheapest request that needs the GPU.
// The other queries are answered from the kernel's memory, even after a loss.
func (d *device) probe() error {
	return d.gate.TryIoctl(&d.control, abi.GetGPUTime, ioctl.BytesOf(new(abi.GPUTimeArgs)))
}

// checkPresent asks whether the GPU is still there, unless it is known not to be.
func (d *device) checkPresent() error {
	if err := d.lossIfKnown(); err != nil {
		return err
	}
	return d.gate.Failed(d.probe(), abi.GetGPUTime.Name)
}

// lossIfKnown returns an error if the GPU has been found to be lost.
func (d *device) lossIfKnown() error {
	if !d.health.Lost.Load() {
		return nil
	}
	return errs.WithDeviceLost(errs.Wrap(errs.Resource, syscall.ENODEV, "the kernel driver has given up %s", d.info.Name))
}

// unlessLost drops the error of a clean-up that the kernel refused because the
// GPU is lost. Nothing runs there any more, and closing the descriptors frees all.
func unlessLost(err error) error {
	if errors.Is(err, errs.DeviceLost) && errors.Is(err, syscall.ENODEV) {
		return nil
	}
	return err
}
