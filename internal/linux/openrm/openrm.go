// Package openrm drives GPUs through NVIDIA's OpenRM kernel driver, the module "nvidia":
// that of a Thor, and of the cards in desktops and servers. Package linux gives the rules
// for system calls and their failures, and package abi has the ioctls.
//
// # Objects
//
// The driver keeps a tree of objects for each client, and names them by handles. Three
// ioctls on the control node allocate an object of some class, send it a command, and
// free it with its children. Each open device has a client of its own:
//
//	client - device -+- subdevice -+- user-mode registers, interrupt event, readings
//	                 +- memory, address spaces, and a range of addresses for each mapping
//	                 +- group - channel - compute and copy engines
//
// An ioctl that succeeds may still have failed, so every call's status is checked too
// (client.go). A group cannot be revived, so Stop frees it and Restart allocates another.
// Memory and mappings are not its children, and stay.
//
// # Caches
//
// Whatever the CPU or another device can see in system memory is mapped coherent and
// bypasses L2, so it needs no maintenance. L2 caches only GPUOnly memory, which on a
// card is video memory. The CPU keeps no mapping of that. To load code or zero a reused
// slot it opens a window through the card's BAR1 aperture for a moment (video.go), since
// a copy on the GPU would have to wait for other work.
//
// # Waking
//
// Each operation ends with an interrupt, which makes one descriptor of the device
// readable (sleep.go). There are no syncpoints, so no sync_file can be made, and the CPU
// relays those that a channel waits for (fences.go).
package openrm

import (
	"errors"
	"strconv"
	"strings"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

const (
	controlNode = "/dev/nvidiactl"
	nodePrefix  = "/dev/nvidia"
	// maxCards is how many GPUs the driver manages.
	maxCards = 32
)

// Options are other ways to do what no public record shows working on every GPU. They
// are for trying out new hardware, and the zero value is what the library uses.
type Options struct {
	// VideoUSERD puts each ring's indices in video memory, for a machine whose
	// system memory lies above what the GPU can name there.
	VideoUSERD bool
	// ContextShare gives each group a subcontext, in place of the kernel's own.
	ContextShare bool
	// NameCopyEngine asks for a channel's copy class on the first copy engine by name.
	NameCopyEngine bool
	// CopyGroup puts every group on a copy engine with a runlist of its own. Such a
	// device runs copies and fills, and a launch faults.
	CopyGroup bool
	// Polling makes waits look again every 50 µs, and uses no interrupt.
	Polling bool
	// NoBoost leaves the clocks alone, for a GPU that other people use too.
	NoBoost bool
}

// New returns the driver. It touches nothing until it is asked for its GPUs.
func New(options Options) linux.Driver { return &driver{options: options} }

type driver struct {
	options Options
	kept    linux.KeptAccess
	known   linux.KnownGPUs
}

func (*driver) NotFound() error {
	return errs.New(errs.DeviceNotFound,
		"there is no GPU behind %s: for a Thor or a card, load the nvidia module and make its nodes (sudo nvidia-modprobe -c 0)",
		controlNode)
}

// Find lists the GPUs that can compute. On a Tegra it has to start each to tell it from the display.
func (d *driver) Find(gate *linux.Gate) ([]linux.GPU, error) {
	if _, exists, err := gate.Stat(controlNode); !exists {
		return nil, err
	}
	board, err := gate.Board()
	if err != nil {
		return nil, err
	}
	s := search{driver: d, gate: gate}
	s.run(board != linux.Desktop)
	switch {
	case s.failure != nil:
		return nil, s.failure
	case len(s.gpus) > 0, board == linux.Tegra:
		// An Orin's display must not keep its GPU, or the advice about nvgpu, from the user.
		return s.gpus, nil
	case errors.Is(s.refusal, errs.Resource):
		return nil, s.refusal
	case s.refusal == nil && board == linux.Thor:
		s.refusal = errs.New(errs.NotSupported, "this is a Thor, but nothing behind %s has a compute class", controlNode)
	case s.refusal == nil:
		return nil, nil
	}
	return []linux.GPU{linux.Unusable("openrm:"+controlNode, s.refusal)}, nil
}

// search is one look at the kernel driver's cards.
type search struct {
	driver *driver
	gate   *linux.Gate
	gpus   []linux.GPU
	// refusal is why the first card was left out. failure is about this process, and so says nothing of any card.
	refusal, failure error
}

// ok files the error of a question to the driver, and of the clean-up after it.
func (s *search) ok(answer, cleanUp error) bool {
	if errs.IsFatal(answer) || errors.Is(answer, errs.InsufficientMemory) || linux.IsErrno(answer, syscall.EMFILE, syscall.ENFILE, syscall.EINTR) {
		cleanUp = answer
	}
	s.refusal, s.failure = errs.First(s.refusal, answer), errs.First(s.failure, cleanUp)
	return answer == nil && s.failure == nil
}

func (s *search) run(hasDisplay bool) {
	var control linux.File
	var found [maxCards]abi.Card
	branch, _, err := openControl(s.gate, &control)
	if err == nil {
		err = s.gate.Ioctl(&control, abi.CardInfo, ioctl.BytesOf(&found))
	}
	if !s.ok(err, s.gate.Close(&control)) {
		return
	}
	for _, listed := range found {
		c := &card{s.driver, branch, listed.GPUID, nodePrefix + strconv.FormatUint(uint64(listed.MinorNumber), 10)}
		if listed.Valid != 0 && s.failure == nil && s.hasNode(c) && (!hasDisplay || s.computes(c)) {
			s.gpus = append(s.gpus, c)
		}
	}
}

// hasNode is needed because a container is told of all the machine's cards, and gets the nodes of some.
func (s *search) hasNode(c *card) bool {
	_, exists, err := s.gate.Stat(c.node)
	if exists || err != nil {
		return s.ok(nil, err)
	}
	return s.ok(errs.New(errs.DeviceNotFound, "%s is missing: make it with sudo nvidia-modprobe -c %s, "+
		"or in a container pass it in with --device", c.node, c.node[len(nodePrefix):]), nil)
}

func (s *search) computes(c *card) bool {
	// Find runs under no lock of the backend's, so any set of held locks will do.
	d := c.newDevice(backend.Caller{}, s.gate)
	return s.ok(d.connect(), d.Close(backend.Caller{})) && d.info.ComputeClass != 0
}

// openControl opens the control node, and refuses a branch that we do not know. The caller closes it, whatever the result.
func openControl(gate *linux.Gate, control *linux.File) (_ *abi.Branch, version string, _ error) {
	if err := gate.OpenNode(control, controlNode, sys.ReadWrite); err != nil {
		return nil, "", err
	}
	args := abi.VersionArgs{Cmd: abi.NV_RM_API_VERSION_CMD_QUERY}
	if err := gate.Ioctl(control, abi.CheckVersion, ioctl.BytesOf(&args)); err != nil {
		return nil, "", err
	}
	version, _, _ = strings.Cut(string(args.VersionString[:]), "\x00")
	var known []string
	for i := range abi.Branches {
		branch := &abi.Branches[i]
		if strings.HasPrefix(version, branch.Name+".") {
			return branch, version, nil
		}
		known = append(known, branch.Name)
	}
	return nil, version, errs.New(errs.NotSupported, "the kernel driver behind %s has version %q; the supported branches are %s",
		controlNode, version, strings.Join(known, ", "))
}

// card is a GPU that the kernel driver has listed.
type card struct {
	driver *driver
	branch *abi.Branch
	id     uint32
	node   string
}

func (c *card) Name() string { return "openrm:" + c.node }

// Probe opens the node only if its mode leaves a doubt, since that starts the GPU.
func (c *card) Probe(gate *linux.Gate) (backend.DeviceState, error) {
	const forEveryone = 0o006
	info, _, err := gate.Stat(c.node)
	if err == nil && info.Mode&forEveryone != forEveryone {
		err = gate.CanOpen(c.node, sys.ReadWrite)
	}
	return linux.StateAfter(err)
}

func (c *card) Open(caller backend.Caller, gate *linux.Gate) (backend.Device, error) {
	d := c.newDevice(caller, gate)
	if err := d.start(caller); err != nil {
		return nil, errs.First(err, d.Close(caller))
	}
	return d, nil
}
