package nvgpu

import (
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// After power-on, udev needs a moment to give the new nodes their group.
const (
	udevAttempts = 50
	udevPause    = 20 * time.Millisecond
)

// gpuNode says where one GPU's device files are.
type gpuNode struct {
	_       [0]func() // saves firmware a function for ==
	driver  *driver
	control string
	power   string // empty if there is none
	pci     string // a discrete GPU's bus address
}

func (n *gpuNode) Name() string { return "nvgpu:" + n.control }

func (n *gpuNode) Probe(gate *linux.Gate) (backend.DeviceState, error) {
	err := gate.CanOpen(n.control, sys.ReadWrite)
	if linux.IsAbsent(err) && n.power != "" {
		err = gate.CanOpen(n.power, sys.WriteOnly)
	}
	if err == nil {
		err = gate.CanOpen(nvmapNode, nvmapAccess)
	}
	return linux.StateAfter(err)
}

func (n *gpuNode) Open(caller backend.Caller, gate *linux.Gate) (backend.Device, error) {
	d := &device{node: n, ledger: &n.driver.ledger, kept: &n.driver.kept, health: n.driver.known.Health(caller, n.control)}
	d.gate, d.sharing.device = gate.ForGPU(d.isLost), d
	for range backend.ReadyCallers {
		d.scratch.put(caller, new(scratch))
	}
	if err := d.start(caller); err != nil {
		return nil, errs.First(err, d.Close(caller))
	}
	d.health.Opened.Store(true)
	return d, nil
}

// openControl opens the control node. Until the GPU has been powered on once,
// only its power node exists.
func (n *gpuNode) openControl(gate *linux.Gate, control *linux.File) error {
	err := gate.Open(control, n.control, sys.ReadWrite)
	if linux.IsAbsent(err) && n.power != "" {
		if err := n.powerOn(gate); err != nil {
			return err
		}
		for range udevAttempts {
			err = gate.Open(control, n.control, sys.ReadWrite)
			if !linux.IsErrno(err, syscall.ENOENT, syscall.EACCES) {
				break
			}
			time.Sleep(udevPause)
		}
	}
	return gate.AddRemedy(err, n.control, sys.ReadWrite, errs.DeviceNotFound)
}

func (n *gpuNode) powerOn(gate *linux.Gate) error {
	var power linux.File
	if err := gate.Open(&power, n.power, sys.WriteOnly); err != nil {
		return gate.AddRemedy(err, n.power, sys.WriteOnly, errs.DeviceNotFound)
	}
	err := gate.Failed(gate.TryWrite(&power, "1"), "power on through "+n.power)
	return errs.First(err, gate.Close(&power))
}
