//go:build linux

package server

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// strict is a backend with no GPU. It fails the test when a caller breaks a rule
// of package backend, which a real one would not always notice.
type strict struct {
	t       testing.TB
	live    atomic.Int64
	trouble atomic.Pointer[func() error] // runs at the start of every call
	told    atomic.Pointer[string]       // the arguments of the latest call that has any
	events  chan backend.Event
	lacking atomic.Bool // it has neither Sharing nor Fences
}

// thing is an object of any kind.
type thing struct {
	*strict
	parents             []*thing
	dependants, calls   atomic.Int32
	closed              atomic.Bool
	ringing             atomic.Int32
	changing, importing atomic.Int32
	stopped             atomic.Bool
	restarts            atomic.Uint32

	fd      int
	bytes   []byte
	gpuOnly bool
	entries int
	put     atomic.Uint32

	mu     sync.Mutex
	mapped map[uint64]int
	fences []int
}

func (s *strict) require(holds bool, rule string) {
	if !holds {
		s.t.Errorf("the server broke the rule that %s", rule)
	}
}

func (s *strict) tell(args ...any) {
	text := fmt.Sprintf("%v", any(args))
	s.told.Store(&text)
}

func (o *thing) call(body func() error) error {
	o.calls.Add(1)
	defer o.calls.Add(-1)
	o.require(!o.closed.Load(), "Close is the last call")
	runtime.Gosched()
	if trouble := o.trouble.Load(); trouble != nil {
		if err := (*trouble)(); err != nil {
			return err
		}
	}
	return body()
}

func (o *thing) child(others ...*thing) (made *thing, err error) {
	err = o.call(func() error {
		made = &thing{strict: o.strict, parents: append(others, o), mapped: map[uint64]int{}}
		for _, parent := range made.parents {
			parent.dependants.Add(1)
		}
		o.live.Add(1)
		return nil
	})
	return made, err
}

func (o *thing) Close(backend.Caller) error {
	o.require(!o.closed.Swap(true), "an object is closed once")
	o.require(o.calls.Load() == 0, "Close runs alone")
	o.require(o.dependants.Load() == 0, "an object is closed after its dependants")
	if o.entries != 0 {
		defer o.group().change()()
	}
	for _, parent := range o.parents {
		parent.dependants.Add(-1)
	}
	o.signalFences()
	o.live.Add(-1)
	if o.bytes == nil {
		return nil
	}
	return errors.Join(unix.Close(o.fd), transport.Unmap(o.bytes))
}

func (s *strict) Open(backend.Caller, *fatal.Latch) (backend.Session, error) {
	return (&thing{strict: s}).child()
}

func (s *strict) Remote() bool { return false }

func (o *thing) Admit(string, backend.Modes) error { return nil }

func (o *thing) ListDevices(backend.Caller) ([]backend.DeviceEntry, error) {
	return []backend.DeviceEntry{{Index: 0, Name: "first"}, {Index: 7, State: backend.Unknown, Name: "second"}}, nil
}

func (o *thing) OpenDevice(_ backend.Caller, _ int) (backend.Device, error) { return o.child() }
func (o *thing) Info() backend.DeviceInfo                                   { return backend.DeviceInfo{Chip: "strict", SMs: 3} }
func (o *thing) Manage() backend.Manager                                    { return o }

func (o *thing) FlushL2(backend.Caller) error { return o.call(func() error { return nil }) }

func (o *thing) AvailableMemory(backend.Caller) (free, total int64, err error) {
	return 48 << 20, 64 << 20, o.call(func() error { return nil })
}

func (o *thing) CreateMemory(_ backend.Caller, spec backend.MemorySpec) (backend.Memory, error) {
	o.require(spec.Size > 0, "a size is positive")
	fd := sealed(spec.Size)
	defer transport.CloseDescriptor(fd)
	m, err := sharing{o}.Import(me, fd, false)
	if err == nil {
		m.(*thing).gpuOnly = spec.Placement == backend.GPUOnly
	}
	return m, err
}

func sealed(size int) int {
	fd := testutil.Must(unix.MemfdCreate("strict", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING))
	testutil.Must(fd, unix.Ftruncate(fd, int64(size+4095)&^4095))
	testutil.Must(unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK))
	return fd
}

type sharing struct{ *thing }

type fences struct{}

func (o *thing) Sharing() (backend.Sharing, error) { return sharing{o}, o.lack("sharing") }
func (o *thing) Fences() (backend.Fences, error)   { return fences{}, o.lack("fences") }

func (s *strict) lack(what string) error {
	if s.lacking.Load() {
		return errs.New(errs.NotSupported, "it has no %s", what)
	}
	return nil
}

func (o sharing) Import(_ backend.Caller, fd int, readOnly bool) (backend.Memory, error) {
	// A client can hand back the state page, which nobody may map for writing.
	if seals, _ := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); !readOnly && seals&unix.F_SEAL_FUTURE_WRITE != 0 {
		return nil, errs.BadDescriptor(fd, nil, "is read-only")
	}
	m, err := o.child()
	if err == nil {
		m.fd = testutil.Must(transport.Duplicate(fd))
		m.bytes = testutil.Must(transport.Map(fd, int(testutil.Must(unix.Seek(fd, 0, unix.SEEK_END))), readOnly))
	}
	return m, err
}

func (o *thing) ID() uint64 { return 77 }
func (o *thing) Size() int  { return len(o.bytes) }
func (o *thing) Expose()    {}

func (o *thing) Bytes() []byte {
	if o.gpuOnly {
		return nil
	}
	return o.bytes
}

func (o *thing) MapView(backend.Caller) ([]byte, error) { panic("the server needs no view") }
func (o *thing) Revoke(backend.Caller, []byte) error    { panic("the server needs no view") }

func (sharing) CloseExport(_ backend.Caller, fd int) error { return unix.Close(fd) }

func (sharing) ReadOnlyID(_ backend.Caller, mem backend.Memory) (uint64, error) {
	return 78, mem.(*thing).call(func() error { return nil })
}

func (sharing) Export(_ backend.Caller, mem backend.Memory, _ bool) (fd int, err error) {
	o := mem.(*thing)
	err = o.call(func() (err error) { fd, err = transport.Duplicate(o.fd); return err })
	return fd, err
}

func (o *thing) CreateAddressSpace(backend.Caller) (backend.AddressSpace, error) { return o.child() }

func (o *thing) Map(_ backend.Caller, mem backend.Memory, spec backend.MapSpec) (uint64, error) {
	o.tell(spec)
	address := uint64(mem.Size()) << 8
	return address, o.call(func() error { o.countMappings(address, 1); return nil })
}

func (o *thing) Unmap(_ backend.Caller, address uint64) error {
	o.countMappings(address, -1)
	return nil
}

func (o *thing) countMappings(address uint64, delta int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.mapped[address] += delta
	o.live.Add(int64(delta))
	o.require(o.mapped[address] >= 0 && !o.closed.Load(), "each Unmap has its Map")
}

func (fences) Import(_ backend.Caller, ch backend.Channel, fd int, sequence uint64, into []backend.Threshold) (int, error) {
	o := ch.(*thing)
	o.require(o.importing.Add(1) == 1, "a channel's imports are made one at a time")
	defer o.importing.Add(-1)
	if len(into) < 2 {
		return 0, errs.BadDescriptor(fd, nil, "has too many conditions")
	}
	conditions := []backend.Threshold{{Address: sequence, Value: 1}, {Address: 1 << 39, Value: 1 << 31, Producer: 7, Number: 1 << 33}}
	return copy(into, conditions), o.call(func() error { return nil })
}

func (fences) Cancel(_ backend.Caller, ch backend.Channel, sequence uint64) error {
	ch.(*thing).tell("cancel", sequence)
	return ch.(*thing).call(func() error { return nil })
}

func (fences) Check(_ backend.Caller, g backend.Group) error {
	return g.(*thing).call(func() error { return nil })
}

func (o *thing) CreateGroup(_ backend.Caller, spec backend.GroupSpec) (backend.Group, error) {
	o.tell(spec)
	return o.child()
}

// change brackets one of the calls of a group that run one at a time.
func (o *thing) change() (done func()) {
	o.require(o.changing.Add(1) == 1, "CreateChannel, Stop, Restart and a channel's Close run one at a time")
	return func() { o.changing.Add(-1) }
}

func (o *thing) Stop(backend.Caller) error {
	defer o.change()()
	o.stopped.Store(true)
	return o.call(func() error { return nil })
}

func (o *thing) Restart(backend.Caller) error {
	defer o.change()()
	o.require(o.stopped.Load(), "Restart follows Stop")
	return o.call(func() error {
		o.restarts.Add(1)
		o.stopped.Store(false)
		return nil
	})
}

func (o *thing) CreateChannel(_ backend.Caller, space backend.AddressSpace, spec backend.ChannelSpec) (backend.Channel, error) {
	defer o.change()()
	o.tell(spec.Entries, spec.StatusOffset, spec.KernelSubmit)
	o.require(spec.Entries > 0 && spec.Entries&(spec.Entries-1) == 0 && spec.Entries <= len(spec.Ring.Bytes())/8, "a ring holds its entries")
	o.require(spec.StatusOffset%128 == 0 && spec.StatusOffset >= 0 && spec.StatusOffset < len(spec.Status.Bytes()), "a status lies in its memory")
	c, err := o.child(space.(*thing), spec.Ring.(*thing), spec.Status.(*thing))
	if err == nil {
		c.entries = spec.Entries
	}
	return c, err
}

func (o *thing) group() *thing { return o.parents[len(o.parents)-1] }

func (o *thing) Wakeup() backend.Wakeup {
	return backend.Wakeup{Channel: o.group().restarts.Load(), Address: uint64(o.entries) << 30}
}

// Ring stands for work that signals every fence and finishes the operations up to put.
func (o *thing) Ring(_ backend.Caller, put uint32) (backend.Submission, error) {
	o.require(o.ringing.Add(1) == 1, "calls of Ring are serialised")
	defer o.ringing.Add(-1)
	if put == 0 {
		return backend.Refused, nil
	}
	return backend.Taken, o.call(func() error {
		o.require(int(put) < o.entries, "put is an index")
		o.require(!o.group().stopped.Load(), "no Ring comes between Stop and Restart")
		o.put.Store(put)
		o.signalFences()
		return nil
	})
}

func (o *thing) signalFences() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, fd := range o.fences {
		transport.CloseDescriptor(fd)
	}
	o.fences = nil
}

func (o *thing) Sleep(_ backend.Caller, number uint64, timeout time.Duration) error {
	if trouble := o.trouble.Load(); trouble != nil {
		return (*trouble)()
	}
	for end := time.Now().Add(timeout); uint64(o.put.Load()) < number && !o.closed.Load() && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
	return nil
}

func (fences) Export(_ backend.Caller, ch backend.Channel, number uint64) (int, error) {
	o := ch.(*thing)
	o.tell(number)
	var ends [2]int
	err := o.call(func() error { return unix.Pipe2(ends[:], unix.O_CLOEXEC) })
	if err == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.fences = append(o.fences, ends[1])
	}
	return ends[0], err
}

func (o *thing) ClockDomains(backend.Caller) ([]backend.ClockRange, error) {
	return []backend.ClockRange{{Domain: 1, MinHz: 2, MaxHz: 3}, {Domain: 4, MinHz: 5, MaxHz: 1 << 40}}, nil
}

func (o *thing) ClockPoints(_ backend.Caller, domain backend.ClockDomain) ([]uint64, error) {
	return []uint64{uint64(domain), 8}, nil
}

func (o *thing) ReadClock(_ backend.Caller, domain backend.ClockDomain, kind backend.ClockKind) (uint64, error) {
	return uint64(domain)*10 + uint64(kind), nil
}

func (o *thing) RequestClocks(_ backend.Caller, targets []backend.ClockTarget) (backend.ClockRequest, error) {
	o.tell(targets)
	return o.child()
}

// Wait is served once anyone has been willing to wait.
func (o *thing) Wait(_ backend.Caller, timeout time.Duration) (bool, error) {
	o.put.Or(uint32(min(timeout, 1)))
	return o.put.Load() != 0, o.call(func() error { return nil })
}

func (o *thing) Sensors(_ backend.Caller, quantity backend.Quantity) ([]backend.Sensor, error) {
	if quantity != backend.Power {
		return nil, errs.Wrap(errs.NotSupported, syscall.ENOTTY, "no such sensor")
	}
	return []backend.Sensor{{Name: "VDD_GPU_SOC", Shared: true}, {Name: "other"}}, nil
}

func (o *thing) ReadSensor(_ backend.Caller, quantity backend.Quantity, name string) (int64, bool, error) {
	o.tell(quantity, name)
	return -5000, name != "", nil
}

func (o *thing) SetThermalLimit(_ backend.Caller, millidegrees int64) error {
	o.tell(millidegrees)
	return nil
}
func (o *thing) Time(backend.Caller) (uint64, error) { return 1 << 63, nil }

func (o *thing) OpenEvents(_ backend.Caller, mask uint32) (backend.EventSource, error) {
	o.tell(mask)
	return o.child()
}

func (o *thing) Next(_ backend.Caller, timeout time.Duration) (event backend.Event, ok bool, err error) {
	err = o.call(func() error {
		if timeout > 0 {
			select {
			case event, ok = <-o.events:
			case <-time.After(timeout):
			}
		}
		return nil
	})
	return event, ok, err
}

func (sharing) Access(_ backend.Caller, mem backend.Memory, step backend.AccessStep) error {
	mem.(*thing).tell(step)
	return mem.(*thing).call(func() error { return nil })
}

func (s sharing) RenewAccess(backend.Caller) error { return s.call(func() error { return nil }) }
