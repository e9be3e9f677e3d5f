//go:build !nosim

package lifecycle

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/tests/internal/calls"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

// programs draws the moves of each of four goroutines.
var programs = rapid.SliceOfN(rapid.SliceOfN(rapid.Uint64(), 10, 30), 4, 4)

// Each goroutine has objects and a model of its own, under one device and one
// context that all share. So every result is still known exactly.
func TestConcurrentSequences(t *testing.T) {
	t.Attr("verifies", "SR-21")
	b := newBench(t)
	target.Check(t, 50, func(rt *rapid.T) {
		b.prepare()
		f := calls.NewFixture(t, b.env())
		fatalf := func(format string, args ...any) {
			rt.Errorf(format, args...)
			runtime.Goexit()
		}
		var running sync.WaitGroup
		for _, seeds := range programs.Draw(rt, "moves") {
			m := b.machine(fatalf, map[outcome]int{})
			for _, kind := range []calls.Kind{"Lib", "Device", "Context"} {
				o := m.add(kind, m.shared[max(len(m.shared)-1, 0):]...)
				o.handle, m.shared = f.Get(kind), append(m.shared, o)
			}
			running.Go(func() {
				for _, seed := range seeds {
					m.move(seed)
				}
				m.closeEverything(seeds[0])
			})
		}
		running.Wait()
		if err := f.Close(); err != nil {
			rt.Fatal(err)
		}
		b.requireEmpty(rt)
	})
}

// race is a pool of handles that goroutines use and close with no regard for
// each other.
type race struct {
	t   *rapid.T
	env *calls.Env

	mu     sync.Mutex
	pool   []any
	closes map[any]int
	fatals []error
}

func (r *race) handles(dice *rand.Rand, c *rule) (handles []any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, kind := range c.Takes {
		found := slices.DeleteFunc(slices.Clone(r.pool), func(h any) bool { return calls.KindOf(h) != kind })
		// The newest is the one that others are at, and has the fewest dependants.
		handles = append(handles, found[max(len(found)-1-dice.IntN(5)/4, 0)])
	}
	return handles
}

func (r *race) move(c *rule, dice *rand.Rand) {
	handles := r.handles(dice, c)
	_, wasLocked := safety.Lockdown(r.env.Backend)
	result, err := c.Invoke(r.env, handles...)
	isAny := func(kinds ...error) bool {
		return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case isAny(nvrmgpu.ErrLockdown):
	case wasLocked:
		r.t.Errorf("%s gave %v in lockdown", c.ID, err)
	case isAny(nvrmgpu.ErrOutOfOrderFree, nvrmgpu.ErrFatalLogic) && c.Closes():
		r.fatals = append(r.fatals, err)
	case err == nil && c.Closes():
		if r.closes[handles[0]]++; r.closes[handles[0]] > 1 {
			r.t.Errorf("%s succeeded twice on one object", c.ID)
		}
	case err == nil && c.Makes != "":
		r.pool = append(r.pool, result)
	case !isAny(nil, nvrmgpu.ErrInvalidHandle, nvrmgpu.ErrBadParameter, nvrmgpu.ErrInvalidState, nvrmgpu.ErrNotSupported, nvrmgpu.ErrGPUFault):
		r.t.Errorf("%s gave %v", c.ID, err)
	}
}

// Whatever the interleaving, a misuse gives its documented error and never a
// panic or a memory fault, one fatal error at most appears, and nothing leaks.
func TestRacingMisuse(t *testing.T) {
	if !safety.Enabled {
		t.Skip("the standard build does not check misuse")
	}
	t.Attr("verifies", "SR-06 SR-12 SR-21")
	pooled := []calls.Kind{"Mapping", "Fence", "Stream", "Graph", "Texture", "Surface", "Function", "Test"}
	uses := slices.DeleteFunc(slices.Clone(rules), func(c *rule) bool {
		parent := c.Makes == "Lib" || c.Makes == "Device" || c.Makes == "Context" || c.Makes == "AddressSpace"
		return c.outside || c.exempt || c.Closes() || parent || c.Makes == "Recorder" || slices.Contains(c.Takes, "Recorder")
	})
	var closes []*rule
	for _, kind := range []calls.Kind{"Mapping", "Channel", "Stream", "Graph", "Texture", "Surface", "Module", "Buffer", "Event", "Test"} {
		closes = append(closes, ruleByID[calls.Closer(kind).ID])
	}
	b := newBench(t)
	target.Check(t, 100, func(rt *rapid.T) {
		b.prepare()
		f := calls.NewFixture(t, b.env())
		r := &race{t: rt, env: f.Env, closes: map[any]int{}}
		for _, kind := range pooled {
			f.Get(kind)
		}
		r.pool = f.Made()
		var running sync.WaitGroup
		for _, seeds := range programs.Draw(rt, "moves") {
			running.Go(func() {
				for _, seed := range seeds {
					if dice := rand.New(rand.NewPCG(seed, seed)); dice.IntN(12) == 0 {
						r.move(pick(dice, closes), dice)
					} else {
						r.move(pick(dice, uses), dice)
					}
				}
			})
		}
		running.Wait()

		if fault, locked := safety.Lockdown(b.Backend); locked {
			if len(r.fatals) != 1 || r.fatals[0].Error() != fault.Err.Error() {
				rt.Fatalf("the first fault is %q, but the fatal errors were %q", fault.Err, r.fatals)
			}
			return
		}
		for _, h := range slices.Backward(r.pool) {
			if err := f.Env.Close(h); err != nil && !errors.Is(err, nvrmgpu.ErrInvalidHandle) {
				rt.Fatal(err)
			}
		}
		b.requireEmpty(rt)
	})
}
