package server

import (
	"math"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

// command says how a devctl is served.
type command struct {
	word  wire.Command
	name  string
	modes backend.Modes
	run   func(*request) error
	form  form
}

type form int

const (
	plain       form = iota
	takesHandle      // a handle, which is used up whatever happens, and the client's number for it come first
	hasTail          // a list or a text follows the fixed arguments
)

// commands holds the mode table. CloseObject's modes depend on the object.
var commands = [...]command{
	{wire.Ring, "Ring", backend.AllModes, (*request).ring, plain}, // first, because it is searched for most
	{wire.Hello, "Hello", backend.AllModes, (*request).hello, plain},
	{wire.SetState, "SetState", backend.AllModes, (*request).setState, plain},
	{wire.OpenSession, "Open", backend.Init, (*request).openSession, plain},
	{wire.CloseObject, "Close", backend.AllModes, (*request).closeObject, plain},
	{wire.DropHandle, "DropHandle", backend.AllModes, (*request).dropHandle, plain},
	{wire.ListDevices, "ListDevices", backend.Init, (*request).listDevices, plain},
	{wire.OpenDevice, "OpenDevice", backend.Init, (*request).openDevice, plain},
	{wire.AvailableMemory, "AvailableMemory", backend.AllModes, (*request).availableMemory, plain},
	{wire.FlushL2, "FlushL2", backend.AllModes, (*request).flushL2, plain},
	{wire.CreateMemory, "CreateMemory", backend.Init, (*request).createMemory, plain},
	{wire.ImportMemory, "ImportMemory", backend.Init, (*request).importMemory, takesHandle},
	{wire.ExportMemory, "ExportMemory", backend.Init, (*request).exportMemory, plain},
	{wire.ViewMemory, "ViewMemory", backend.AllModes, (*request).viewMemory, plain},
	{wire.WriteMemory, "WriteMemory", backend.Init, (*request).writeMemory, plain},
	{wire.ReadOnlyID, "ReadOnlyID", backend.AllModes, (*request).readOnlyID, plain},
	{wire.AccessMemory, "AccessMemory", backend.AllModes, (*request).accessMemory, plain},
	{wire.RenewAccess, "RenewAccess", backend.AllModes, (*request).renewAccess, plain},
	{wire.CreateAddressSpace, "CreateAddressSpace", backend.Init, (*request).createAddressSpace, plain},
	{wire.Map, "Map", backend.Init, (*request).createMapping, plain},
	{wire.CreateGroup, "CreateGroup", backend.Init, (*request).createGroup, plain},
	{wire.Stop, "Stop", backend.AllModes, (*request).stop, plain},
	{wire.Restart, "Restart", backend.AllModes, (*request).restart, plain},
	{wire.CreateChannel, "CreateChannel", backend.Init, (*request).createChannel, plain},
	{wire.ExportFence, "ExportFence", backend.AllModes, (*request).exportFence, plain},
	{wire.ImportFence, "ImportFence", backend.AllModes, (*request).importFence, takesHandle},
	{wire.CancelImport, "CancelImport", backend.AllModes, (*request).cancelImport, plain},
	{wire.CheckFences, "CheckFences", backend.AllModes, (*request).checkFences, plain},
	{wire.ClockDomains, "ClockDomains", backend.AllModes, managed(clockDomains), plain},
	{wire.ClockPoints, "ClockPoints", backend.AllModes, managed(clockPoints), plain},
	{wire.ReadClock, "ReadClock", backend.AllModes, managed(readClock), plain},
	{wire.RequestClocks, "RequestClocks", backend.AllModes, managed(requestClocks), hasTail},
	{wire.PollClockRequest, "PollClockRequest", backend.AllModes, (*request).pollClockRequest, plain},
	{wire.ListSensors, "ListSensors", backend.AllModes, managed(listSensors), plain},
	{wire.ReadSensor, "ReadSensor", backend.AllModes, managed(readSensor), hasTail},
	{wire.SetThermalLimit, "SetThermalLimit", backend.AllModes, managed(setThermalLimit), plain},
	{wire.OpenEvents, "OpenEvents", backend.AllModes, managed(openEvents), plain},
	{wire.NextEvent, "NextEvent", backend.AllModes, (*request).nextEvent, plain},
	{wire.ReadTime, "ReadTime", backend.AllModes, managed(readTime), plain},
}

// request serves one lane's messages, one after the other.
//
// A command takes its arguments with the functions whose names end in Arg. They
// note the first bad one in the field bad, so the command tests only once, before
// it uses any of them.
type request struct {
	*client
	buffer wire.Buffer
	args   wire.Reader
	reply  wire.Writer
	held   []object // the objects that the arguments named
	fd     int      // what the handle stood for, if the command takes one
	bad    error    // the first argument that was refused
	newID  uint64   // of the object that is being made

	thresholds [wire.MaxThresholds]backend.Threshold
}

func newRequest(c *client) *request {
	debug.SetPanicOnFault(true) // for this lane's goroutine
	r := &request{client: c}
	r.reply.Buffer = &r.buffer
	return r
}

func (r *request) answer(bytes []byte) ([]byte, wire.Errno) {
	message, errno := wire.DecodeRequest(bytes)
	if errno != wire.EOK {
		return nil, errno
	}
	if message.Type == wire.Close {
		r.end()
		return nil, wire.EOK
	}
	r.serving.RLock()
	defer r.serving.RUnlock()
	switch {
	case r.ended:
		return nil, wire.EBADF
	case message.Type == wire.Notify:
		return r.notify(message.Watch)
	case message.Type == wire.Devctl:
		r.server.commands.Add(1)
		return r.devctl(message)
	}
	return nil, wire.ENOSYS
}

func (r *request) devctl(message wire.Request) ([]byte, wire.Errno) {
	index := slices.IndexFunc(commands[:], func(c command) bool { return c.word == message.Command })
	if index < 0 {
		return nil, wire.ENOTTY
	}
	cmd := &commands[index]
	size, fixed := len(message.Data), cmd.word.Size()
	if size < fixed || size > fixed && cmd.form != hasTail {
		return nil, wire.EBADMSG
	}
	r.args, r.bad = wire.NewReader(message.Data), nil
	err := r.guard(func() error { return r.runCommand(cmd) })
	for _, o := range slices.Backward(r.held) {
		r.releaseQuietly(o)
	}
	clear(r.held)
	r.held = r.held[:0]
	return r.reply.Finish(err), wire.EOK
}

func (r *request) runCommand(cmd *command) (err error) {
	if cmd.form == takesHandle {
		handle, clientFD := r.args.Word(), r.args.Int()
		fd, ok := r.peer.OpenHandle(transport.Handle(handle))
		if !ok {
			return errUnknownHandle(handle)
		}
		r.fd = fd
		defer func() {
			transport.CloseDescriptor(fd)
			if err != nil {
				err = errs.WithDescriptor(err, clientFD)
			}
		}()
	}
	if err := r.server.state().Admit(cmd.name, cmd.modes); err != nil {
		return err
	}
	return cmd.run(r)
}

// objectArg takes an id, and keeps its object alive until the request ends.
func objectArg[T object](r *request, kind string) T {
	id := r.args.Word()
	o := r.find(id)
	if o != nil {
		r.held = append(r.held, o)
	}
	typed, ok := o.(T)
	if !ok {
		r.refuse("object %d is no %s of this connection", id, kind)
	}
	return typed
}

// numberArg takes a number from low to high, which are not negative.
func (r *request) numberArg(name string, low, high int) int {
	value := r.args.Int()
	if value < low || value > high {
		r.refuse("%s is %d; it must be from %d to %d", name, value, low, high)
	}
	return value
}

func (r *request) uint32Arg(name string) uint32 { return uint32(r.numberArg(name, 0, math.MaxUint32)) }

func (r *request) refuse(format string, args ...any) {
	if r.bad == nil {
		r.bad = errs.Bad(format, args...)
	}
}

// create makes an object within the quota, and starts the reply with its id.
// The objects that the arguments named become its parents. If build fails it
// leaves nothing behind. Once it has returned, another lane may close the object.
func (r *request) create(build func() (object, error)) error {
	if r.bad != nil {
		return r.bad
	}
	return r.counted(&r.account.objects, r.server.config.Quotas.Objects, "objects", func() error {
		r.newID = r.lastID.Add(1)
		r.reply.Words(r.newID)
		o, err := build()
		if err == nil {
			r.add(r.newID, o, slices.Clone(r.held))
		}
		return err
	})
}

// counted takes one from a quota for what build makes, and gives it back if that fails.
func (r *request) counted(used *meter, limit int, what string, build func() error) error {
	if !used.take(1, int64(limit)) {
		return overQuota(limit, what)
	}
	err := r.guard(build)
	if err != nil {
		used.give(1)
	}
	return err
}

// offer takes fd over, and appends a handle for it to the reply.
func (r *request) offer(fd int, err error) error {
	if err != nil {
		return err
	}
	handle, ok := r.peer.CreateHandle(fd)
	if !ok {
		return errs.Wrap(errs.Resource, syscall.EAGAIN,
			"this connection has reached the resource manager's quota of %d unused handles", r.peer.MaxHandles)
	}
	r.reply.Words(uint64(handle))
	return nil
}
