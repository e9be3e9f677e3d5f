// Package queue puts work on the GPU, and knows what became of it.
//
// # Queuing
//
// A [Queue] is one hardware channel with its rings; every stream has one. The
// queues of a context form a [Group]. Work is queued as an [Operation], such as a
// copy or a launch. Under the queue's lock, Submit takes room in the command ring,
// has the caller write its commands there, adds the commands that report
// completion, puts an entry for them all in the GPFIFO, and rings the doorbell.
//
// Each operation gets the next 64-bit number of its queue. A queue's life between two
// resets is an [epoch]. An epoch and a number make a [Point], which is what events,
// fences and waits hold.
//
// # Completion
//
// An operation ends by storing its number in the channel's status, a small block
// of memory that the CPU reads, and by triggering the backend's wake-up. The
// number is the only proof that work has finished. The wake-up merely ends a
// sleep, and it also fires when the kernel kills a channel. Ring space is reclaimed
// lazily, when it runs out or someone needs to know what is still in use.
//
// # Stopping
//
// Work can fail: the GPU faults, reports nonsense, or passes a fence of work that
// failed elsewhere. Work can also hang, and the application then calls Reset.
// All of these stop the whole group, in one way (see stop.go):
//
//  1. Every queue stops taking work.
//  2. The backend stops the GPU. No error says that work has stopped before this.
//  3. Each queue's [epoch] ends, which fixes for good which of its numbers
//     finished. The rest is a [loss].
//  4. The cause, if there is one, becomes the group's fault, which every call
//     returns from then on.
//
// Reset then restarts the channels, clears the fault, and gives each queue a new
// epoch. Numbers go on rising from where they were, so commands that wait for an
// old number need no change. A Point holds its epoch, so it can still say what
// became of its work after any number of resets.
//
// # Nil means right
//
// A wait that returns nil vouches for the work that it covers. So a queue that has
// lost work refuses its owner's next call, once, unless the owner has already
// been told. An owner that has only seen a timeout may queue new work, but a wait
// alone still reports the loss (loss.go). An error that says that work has stopped
// first waits for a host function of that work that is still running. That is a Go
// function that the application has queued (host.go). It may call the library itself,
// and those calls do not wait for work that waits for it (reentry.go).
//
// A wait also vouches that the CPU can see the results, which may take a flush of the
// GPU's cache (cache.go).
//
// # Freeing memory
//
// Each operation lists the [Resource] values that it uses. Closing one waits for
// those operations, and no others. If they do not finish in time, or other work
// may reach the memory without naming it, the memory is held back and freed as
// soon as that work is over (heldback.go).
//
// # Locks
//
// Queue.mu guards a queue's rings, and is held only briefly. A plain wait does
// not take it: it reads atomics. Group.control is held for as long as it
// takes to add or remove a channel, or to stop or restart the group. That can
// involve a slow resource manager, so callers wait for it only within their limits.
package queue
