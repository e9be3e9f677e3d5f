// Package lockorder provides ranked locks, which rule out deadlock between the
// library's own mutexes.
//
// The order of the locks is declared once, in order.txt, and each lock there
// becomes a mutex type of its own. So a field has its rank from its declaration:
//
//	mu lockorder.Queue
//
// Go has no goroutine-local storage, so the set of ranks that a goroutine holds
// travels with each call as a [Held]. Lock and Unlock take a pointer to that set
// and update it, so a caller cannot forget to.
//
// The safety build checks the order at every acquisition. A violation is
// therefore caught the first time that its path runs, whether or not that run
// would have deadlocked. In the standard build each mutex is a sync.Mutex, and a
// Held has no size.
//
// No ranked lock is held while its goroutine waits for the GPU or runs a user's
// callback; [Held.MaySleep] checks that.
package lockorder

import (
	"strings"
	"sync"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
)

// rank is a lock's place in the order.
type rank uint8

func (r rank) bit() uint32 { return 1 << (r & 31) }

// mutex is what each ranked lock holds.
type mutex struct {
	// This makes locks, and all that holds one, impossible to compare. The compiler then
	// writes no function for that, which would add to the size of firmware.
	_  [0]func()
	mu sync.Mutex
}

func (m *mutex) lock(held *Held, r rank) {
	for i := range held.ranks {
		if held.ranks[i]&^mayPrecede[r] != 0 {
			violation(held.ranks[i], r)
		}
		held.ranks[i] |= r.bit()
	}
	m.mu.Lock()
}

func (m *mutex) unlock(held *Held, r rank) {
	for i := range held.ranks {
		held.ranks[i] &^= r.bit()
	}
	m.mu.Unlock()
}

// Held is the set of ranks that a goroutine holds. The zero value holds nothing,
// and is where an entry point or a new goroutine starts.
type Held struct {
	// ranks has one element in the safety build, and none otherwise. The checks
	// are loops over it, so the standard build compiles them to nothing. The locks
	// also test tags.Safety, which makes them small enough to be inlined there.
	ranks [tags.SafetyLength]uint32
}

// MaySleep declares that the caller could block here, whether or not it does
// this time. It must hold no lock.
func (held *Held) MaySleep() {
	for _, ranks := range held.ranks {
		if ranks != 0 {
			fatal.Raise(errs.FatalLogic, "a wait began while holding %s", list(ranks))
		}
	}
}

//go:noinline
func violation(ranks uint32, next rank) {
	fatal.Raise(errs.FatalLogic, "lock order broken: taking %s while holding %s", names[next], list(ranks))
}

func list(ranks uint32) string {
	var held []string
	for index, name := range names {
		if ranks&(1<<index) != 0 {
			held = append(held, name)
		}
	}
	return strings.Join(held, ", ")
}
