package backend

import (
	"sync/atomic"
	"time"
)

// GroupSpec describes a channel group.
type GroupSpec struct {
	Interleave int           // runlist interleave level: 0 low, 1 medium, 2 high
	Timeslice  time.Duration // zero keeps the driver's default
}

// Group is a channel group: the unit of scheduling and of fault recovery.
//
// The caller runs CreateChannel, Stop, Restart and a channel's Close one at a
// time. It makes no Ring from before Stop until after Restart. Sleep and the
// methods of Fences may run beside any of them.
type Group interface {
	// CreateChannel makes a channel with the compute class allocated, the
	// watchdog off and preemption at instruction level. Channels in one
	// address space share a subcontext.
	CreateChannel(caller Caller, space AddressSpace, spec ChannelSpec) (Channel, error)
	// Stop ends all the group's work, and signals every fence exported from it.
	// A second Stop does nothing. Whatever it returns, the GPU no longer runs
	// the work, unless the error is errs.Timeout or the session has ended. If
	// the GPU is gone for good, the error matches errs.DeviceLost.
	Stop(Caller) error
	// Restart follows Stop, and replaces the group's channels in place. Each
	// Channel stays valid, with an empty ring at index 0, a zeroed notifier and
	// a new Wakeup. After a failure the group counts as stopped, or as running
	// if the error is errs.Timeout; Stop and Restart may be tried again.
	Restart(Caller) error
	Close(Caller) error
}

// ChannelSpec describes a channel. Its memory outlives the channel.
type ChannelSpec struct {
	_ [0]func() // saves firmware a function for ==
	// Ring holds the GPFIFO from offset 0: Entries entries, a power of two.
	// The caller keeps SpareEntries of them free.
	Ring    Memory
	Entries int
	// Status holds a [Status] at StatusOffset, a multiple of StatusBytes.
	Status       Memory
	StatusOffset int
	// KernelSubmit asks for kernel-mode submit even where user mode exists.
	KernelSubmit bool
}

// SpareEntries is how many entries of a ring its user never fills.
const SpareEntries = 4

// Status is the memory in which the GPU and the kernel report on one channel.
type Status struct {
	// Finished is the number of the channel's last finished operation. The
	// library sets it before CreateChannel and before Restart. From there each
	// operation's commands add one to it, and then trigger the Wakeup once.
	Finished atomic.Uint64
	// Gate belongs to the library, which holds the channel at it.
	Gate atomic.Uint64
	// FencesPassed is the sequence number of the last imported fence that the
	// channel has waited for and got past. It only rises; see [Fences.Import].
	FencesPassed atomic.Uint64
	// Relayed belongs to the backend. It counts the fences that the GPU cannot wait
	// for by itself, as the CPU sees them signal.
	Relayed atomic.Uint32
	// Enqueues read the notifier, so it keeps off the line that the GPU writes.
	_ [36]byte

	Notifier
	_ [48]byte
}

// Notifier is the error notifier, which the kernel writes when it kills a channel.
type Notifier struct {
	_              uint64 // a time
	NotifierCode   atomic.Uint32
	NotifierStatus atomic.Uint32 // in the upper half
}

// The layout of a Status.
const (
	StatusBytes        = 128
	GateOffset         = 8
	FencesPassedOffset = 16
	RelayedOffset      = 24
	NotifierOffset     = 64
)

// Channel is a GPFIFO channel.
type Channel interface {
	// Wakeup changes only in Restart.
	Wakeup() Wakeup
	// Ring submits the ring's entries from the previous put up to this one, an
	// index. Calls are serialised by the caller, which holds its Queue lock, so
	// Ring never waits for more than about 10 ms, whatever the deadline. With an
	// unchanged put it only prods the GPU. A channel that has faulted takes the
	// entries or gives an error of kind errs.GPUFault. After an error, nothing
	// has been submitted.
	Ring(caller Caller, put uint32) (Submission, error)
	// Sleep blocks until the operation with this number has finished or the
	// timeout passes. It returns nil either way, and may return early: callers
	// check their own condition. It needs no new descriptor to succeed. Many may
	// sleep at once, also during and after Stop, Restart and Close.
	Sleep(caller Caller, number uint64, timeout time.Duration) error
	// Close does not wait for queued work, and ends it as Stop does.
	Close(Caller) error
}

// Submission is what became of a Ring.
type Submission int

// The results of a Ring.
const (
	// Refused means that nothing was submitted, because there is no room at
	// present. The caller may take its entries back.
	Refused Submission = iota
	// Taken means that the GPU will get to the entries.
	Taken
	// Unconfirmed means that the request is on its way, and no answer has come.
	// The caller must leave its entries, and ring again before it relies on them.
	Unconfirmed
)

// Wakeup says how a channel's commands wake those who sleep on it.
type Wakeup struct {
	// Channel names the channel to observers. It is unique among the system's
	// live channels.
	Channel uint32
	// Address is where a 32-bit semaphore release does it. With 0, Host's
	// non-stalling interrupt does.
	Address uint64
}

// Fences is the capability to exchange points in a channel's work as sync_files.
//
// A fence signals even when its work has failed, and the GPU cannot see the
// difference. So the backend remembers what each channel has imported, and Check
// says afterwards whether the channel got past a fence of failed work.
type Fences interface {
	// Export returns a close-on-exec sync_file that signals when the operation
	// with this number has finished, or when the channel faults, is stopped or
	// is closed. It never waits for queued work, however much there is. A number
	// that has finished, also before a Restart, gives a signalled fence. A
	// stopped channel gives an error of kind errs.GPUFault.
	Export(caller Caller, channel Channel, number uint64) (fd int, err error)
	// Import fills into with the conditions that a sync_file stands for, and
	// returns their number; fd stays the caller's. A descriptor that is no
	// sync_file, or has more conditions than fit, is a bad parameter.
	//
	// The caller then queues commands that wait for the conditions and store
	// sequence in the channel's FencesPassed, or else calls Cancel. A channel's
	// imports are made one at a time, with rising sequence numbers.
	Import(caller Caller, channel Channel, fd int, sequence uint64, into []Threshold) (int, error)
	// Cancel forgets the channel's latest import.
	Cancel(caller Caller, channel Channel, sequence uint64) error
	// Check returns an error of kind errs.GPUFault if a channel of the group has
	// got past a fence of failed work since the group was made or restarted. It
	// works after Stop too. It knows of work that failed on this Driver, also by
	// way of another fence, and of any sync_file with an error status.
	Check(caller Caller, group Group) error
}

// Threshold holds once the 32-bit counter that the GPU reads at Address has
// reached Value, by signed difference. An Address below StatusBytes is an offset
// in the channel's own Status.
type Threshold struct {
	Address uint64
	Value   uint32
	// If this Driver exported the condition, Producer is the Wakeup.Channel of its
	// channel, and Number is its operation. Otherwise both are 0.
	Producer uint32
	Number   uint64
}

// How much is made in Init, so that later calls allocate nothing. Past these a pool grows,
// and keeps what it has grown by.
const (
	// ReadyCallers is how many goroutines can be in calls on one device at once.
	ReadyCallers = 16
	// ReadyFences is how many conditions of imported fences a channel can have yet to pass.
	ReadyFences = 16
)
