package linux

import (
	"errors"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// Board is a kind of machine.
type Board int

// The kinds of machine.
const (
	Desktop Board = iota
	// Tegra is a board whose GPU has nvgpu. An Orin's display has OpenRM.
	Tegra
	Thor
)

const (
	// openRMControl is the node of the OpenRM driver.
	openRMControl = "/dev/nvidiactl"
	// thorClock is the governor of a Thor's GPU.
	thorClock = "/sys/class/devfreq/gpu-gpc-0"
	// tegraMemory is the node of Tegra's memory manager.
	tegraMemory = "/dev/nvmap"
	// orinGPU is in the device tree, which a container sees without being given any node.
	orinGPU = "/sys/bus/platform/devices/17000000.gpu"
)

// Board finds out what kind of machine this is.
func (g *Gate) Board() (Board, error) {
	for _, sign := range [...]struct {
		path  string
		board Board
	}{{thorClock, Thor}, {tegraMemory, Tegra}, {orinGPU, Tegra}} {
		if _, exists, err := g.Stat(sign.path); exists || err != nil {
			return sign.board, err
		}
	}
	return Desktop, nil
}

// findUnclaimed looks for an Orin whose GPU no driver has found, so that it is
// not taken for a machine without a GPU.
func findUnclaimed(gate *Gate, drivers []Driver) ([]GPU, error) {
	if _, exists, err := gate.Stat(openRMControl); !exists {
		return nil, err
	}
	if board, err := gate.Board(); err != nil || board != Tegra {
		return nil, err
	}
	return []GPU{Unusable("tegra:"+tegraMemory, drivers[0].NotFound())}, nil
}

// notFound gives the advice of every driver, for a machine that shows no GPU.
func notFound(drivers []Driver) error {
	all := errs.From(drivers[0].NotFound())
	for _, driver := range drivers[1:] {
		all.Detail += "; and " + errs.From(driver.NotFound()).Detail
	}
	return all
}

// Unusable returns a GPU that is listed, and whose Open says why it cannot be used.
func Unusable(name string, why error) GPU { return &unusableGPU{name, why} }

type unusableGPU struct {
	name string
	why  error
}

func (g *unusableGPU) Name() string { return g.name }

func (g *unusableGPU) Probe(*Gate) (backend.DeviceState, error) {
	if errors.Is(g.why, errs.AccessDenied) {
		return backend.InsufficientPrivileges, nil
	}
	return backend.Unknown, nil
}

func (g *unusableGPU) Open(backend.Caller, *Gate) (backend.Device, error) { return nil, g.why }
