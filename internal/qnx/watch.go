package qnx

import (
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/lockorder"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

const (
	// pulseGrace is how long past its timeout a sleeper waits to hear from the server.
	pulseGrace = 4 * time.Millisecond
	// pulseLost is the age at which a watch is no longer expected to answer.
	pulseLost = time.Second
	// unwatchedSleep is how long a sleep lasts when the server has no room for a watch.
	unwatchedSleep = time.Millisecond
	// longestWatch keeps a sum with the grace from overflowing.
	longestWatch = time.Hour
)

// watches are a session's sleepers. A sleeper asks the server to watch an object,
// under a token that is never used again. The server answers at once, and later
// sends a pulse with that token, which one goroutine hands to the right sleeper.
type watches struct {
	mu        lockorder.Watches
	waiters   []*waiter
	lastToken uint32
}

// waiter is where one goroutine at a time waits for a pulse. Waiters are kept
// and reused, so a wait allocates nothing.
//
// A watch stays armed when its sleeper times out, and the next sleep for the
// same thing takes it over. Otherwise a server that is slow to answer would be
// sent ever more watches, and get slower still.
type waiter struct {
	pulsed chan struct{}
	timer  *time.Timer

	// Guarded by watches.mu.
	taken bool
	armed wire.Watch // zero if no pulse is due
	since time.Time
}

// watch sleeps until the object has something to report or the timeout passes.
// It may return early.
func (o object) watch(caller backend.Caller, number uint64, timeout time.Duration) error {
	s := o.session
	if err := s.latch.Err(); err != nil {
		return err
	}
	timeout = min(max(timeout, 0), longestWatch)
	now := time.Now()
	end := now.Add(timeout + pulseGrace)
	if !caller.Deadline.IsZero() {
		// A server that has fallen silent must not hold a long sleep past the deadline.
		end = now.Add(min(end.Sub(now), max(caller.Deadline.Sub(now), s.grace)))
	}
	asked := wire.Watch{Object: o.id, Number: number, Nanoseconds: int64(timeout)}
	w := s.watches.take(caller, &asked, now)
	defer s.watches.giveBack(caller, w)

	if asked.Token != 0 {
		switch ready, err := s.arm(caller, asked, end); {
		case err == errLate: // The watch stays armed, for the next sleep to take over.
			return nil
		case err == wire.EAGAIN:
			s.watches.disarm(caller, asked.Token, false)
			end = now.Add(min(timeout, unwatchedSleep))
		case ready || err == errUnsent || err == wire.ENOENT: // With ENOENT, the object has just been closed.
			s.watches.disarm(caller, asked.Token, false)
			return nil
		case err != nil:
			s.watches.disarm(caller, asked.Token, false)
			return s.failed(err)
		}
	}
	w.timer.Reset(time.Until(end))
	select {
	case <-w.pulsed:
	case <-w.timer.C:
	case <-s.pulsesEnded:
		return s.failed(wire.ESRCH)
	}
	return nil
}

// arm sends a watch. If ready is set, there is something to see already, and no
// pulse will come.
func (s *session) arm(caller backend.Caller, asked wire.Watch, until time.Time) (ready bool, err error) {
	var b wire.Buffer
	result, err := s.exchange(caller, terms{until: until}, transport.Message(b.Notify(asked)), nil, b[:])
	if err != nil {
		return false, err
	}
	return wire.DecodeNotifyReply(b[:result.Size])
}

// take returns a waiter for asked. It gives asked a token if that has to be sent,
// and none if an earlier watch for the same thing is still armed.
func (ws *watches) take(caller backend.Caller, asked *wire.Watch, now time.Time) *waiter {
	ws.mu.Lock(&caller.Held)
	defer ws.mu.Unlock(&caller.Held)
	var spare *waiter
	for _, w := range ws.waiters {
		switch {
		case w.taken:
		case w.armed.Object == asked.Object && w.armed.Number == asked.Number && now.Sub(w.since) < pulseLost:
			w.taken = true
			return w
		case spare == nil || w.armed.Token == 0:
			spare = w
		}
	}
	if spare == nil {
		spare = ws.add()
	}
	ws.lastToken = max(ws.lastToken+1, 1) // When it wraps it skips 0, which means none.
	asked.Token = ws.lastToken
	spare.taken = true
	spare.armed = *asked
	spare.since = now
	return spare
}

// add makes one more waiter. The caller holds ws.mu, or has the only way to ws.
func (ws *watches) add() *waiter {
	w := &waiter{pulsed: make(chan struct{}, 1), timer: time.NewTimer(longestWatch)}
	ws.waiters = append(ws.waiters, w)
	return w
}

func (ws *watches) giveBack(caller backend.Caller, w *waiter) {
	w.timer.Stop()
	ws.mu.Lock(&caller.Held)
	defer ws.mu.Unlock(&caller.Held)
	w.taken = false
	select {
	case <-w.pulsed:
	default:
	}
}

// disarm ends the watch with this token, if there is one, and may wake its sleeper.
func (ws *watches) disarm(caller backend.Caller, token uint32, wake bool) {
	ws.mu.Lock(&caller.Held)
	defer ws.mu.Unlock(&caller.Held)
	for _, w := range ws.waiters {
		if w.armed.Token != token {
			continue
		}
		w.armed = wire.Watch{}
		if wake && w.taken {
			w.pulsed <- struct{}{} // This happens once for each taking, so there is room.
		}
	}
}

// receivePulses runs as long as the connection. It is also how an idle session
// learns that the server has gone.
func (s *session) receivePulses() {
	var pulse [wire.PulseBytes + 1]byte // The spare byte shows up a longer message.
	for {
		size, ok := s.conn.ReceivePulse(pulse[:])
		if !ok {
			break
		}
		if token, ok := wire.DecodePulse(pulse[:size]); ok && token != 0 {
			s.watches.disarm(backend.Caller{}, token, true)
		}
	}
	s.ended.Store(true)
	if s.latch.Err() == nil {
		s.conn.Break() // so that every call agrees with Admit
	}
	close(s.pulsesEnded)
}
