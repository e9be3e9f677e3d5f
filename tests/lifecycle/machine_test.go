//go:build !nosim

package lifecycle

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/tests/internal/calls"
)

// rules has every call. handleRules has those of the safety subset that need no
// context, which are several times cheaper.
var rules, handleRules, ruleByID = func() (all, cheap []*rule, byID map[string]*rule) {
	byID = map[string]*rule{}
	for _, c := range calls.All() {
		r := ruleOf(c)
		if all, byID[c.ID] = append(all, r), r; c.Package != "compute" && c.Package != "selftest" && !r.exempt && !r.outside {
			cheap = append(cheap, r)
		}
	}
	return all, cheap, byID
}()

// outcome is a call with the error that it gave.
type outcome struct {
	id  string
	err error
}

// machine makes each move on the library and on the model, and compares them.
// The standard build leaves out the moves for which it promises nothing.
type machine struct {
	model
	env   *calls.Env
	rules []*rule
	gpus  int
	dice  *rand.Rand
	// shared has the objects that other goroutines use too. While there are
	// any, no move ends them, changes the mode or is fatal.
	shared []*object
	tally  map[outcome]int
	fatalf func(format string, args ...any)
	past   []pastMove
}

type pastMove struct {
	id   string
	args []*object
	err  error
}

func (m *machine) fail(format string, args ...any) {
	var story strings.Builder
	for _, move := range m.past {
		var numbers []int
		for _, o := range move.args {
			numbers = append(numbers, slices.Index(m.objects, o))
		}
		fmt.Fprintf(&story, "\n\t%s%v: %v", move.id, numbers, move.err)
	}
	m.fatalf("%s, after these moves (with objects numbered as they were made):%s", fmt.Sprintf(format, args...), &story)
}

func pick[T any](dice *rand.Rand, list []T) T { return list[dice.IntN(len(list))] }

func (m *machine) where(fits func(*object) bool) (list []*object) {
	for _, o := range m.objects {
		if o.handle != nil && fits(o) {
			list = append(list, o)
		}
	}
	return list
}

// move makes the move that seed stands for, after those that its handles need.
func (m *machine) move(seed uint64) {
	m.dice = rand.New(rand.NewPCG(seed, seed))
	switch n := m.dice.IntN(200); {
	case n < 110:
		r := pick(m.dice, m.rules)
		args := m.arguments(r, nil)
		if r.Name == "Event.Since" && n%2 == 0 { // By chance alone, both events are seldom recorded.
			for _, event := range args {
				m.call(ruleByID["compute.Stream.Record"], []*object{m.need("Stream", event.scope), event})
			}
		}
		if !r.Closes() || !m.judge(r, args).fatal() {
			m.call(r, args)
		}
	case n < 160:
		m.misuse(pick(m.dice, m.rules))
	case n < 190:
		m.closeOne(false)
	case n < 192:
		m.closeOne(true)
	case n < 195:
		m.setMode(safety.Mode(m.dice.IntN(3)))
	default:
		m.finishRecordings()
	}
}

// arguments returns open handles of one scope, as far as they can be made.
func (m *machine) arguments(r *rule, scope *object) (args []*object) {
	for _, kind := range r.Takes {
		o := m.need(kind, scope)
		args, scope = append(args, o), o.scope
	}
	return args
}

// need returns an open object, in scope unless that is nil. It makes one if
// there is none, and now and then if there is.
func (m *machine) need(kind calls.Kind, scope *object) *object {
	if scope != nil && scope.kind == kind {
		return scope
	}
	found := m.where(func(o *object) bool { return o.kind == kind && o.open() && (scope == nil || o.scope == scope) })
	if len(found) > 0 && m.dice.IntN(16) > 0 {
		return pick(m.dice, found)
	}
	maker := ruleByID[calls.Maker(kind).ID]
	if made := m.call(maker, m.arguments(maker, scope)); made != nil {
		return made
	}
	if len(found) > 0 {
		return found[0]
	}
	return zeroHandle
}

// misuse spoils one of the handles of a call.
func (m *machine) misuse(r *rule) {
	args := m.arguments(r, nil)
	if len(args) > 0 {
		i := m.dice.IntN(len(args))
		kind, right := r.Takes[i], args[i]
		others := m.where(func(o *object) bool { return o.kind == kind && (!o.open() || o.scope != right.scope) })
		switch n := m.dice.IntN(8); {
		case n < 2:
			args[i] = []*object{nilHandle, zeroHandle}[n]
		case n < 5 && len(others) > 0:
			args[i] = pick(m.dice, others)
		case n < 5 && i > 0:
			args[i] = m.need(kind, m.another(right.scope))
		default:
			m.end(right, false)
		}
	}
	if !m.judge(r, args).fatal() {
		m.call(r, args)
	}
}

// another makes a second device or context.
func (m *machine) another(scope *object) *object {
	if scope == nil {
		return nil
	}
	maker := ruleByID[calls.Maker(scope.kind).ID]
	return m.call(maker, m.arguments(maker, nil))
}

// end closes what o ends with. Unless early is set, it does so only if that is in order.
func (m *machine) end(o *object, early bool) {
	switch {
	case o.kind == "Recorder":
		m.finish(o)
	case o.endsWith != nil:
		m.end(o.endsWith, early)
	case o.kind != "":
		r, args := ruleByID[calls.Closer(o.kind).ID], []*object{o}
		if early || !m.judge(r, args).fatal() {
			m.call(r, args)
		}
	}
}

func (m *machine) closeOne(early bool) {
	if open := m.where((*object).open); len(open) > 0 {
		m.end(pick(m.dice, open), early)
	}
}

func (m *machine) mayMake(r *rule, args []*object, v verdict) bool {
	if m.shared != nil && (v.fatal() || (r.Closes() || r.Name == "Context.Reset") && slices.Contains(m.shared, args[0])) {
		return false
	}
	return safety.Enabled || v.bothBuilds
}

// call makes one call, and returns the object that it gave.
func (m *machine) call(r *rule, args []*object) *object {
	v := m.judge(r, args)
	if !m.mayMake(r, args, v) {
		return nil
	}
	handles := make([]any, len(args))
	for i, o := range args {
		switch {
		case o == nilHandle:
			handles[i] = calls.Nil(r.Takes[i])
		case o == zeroHandle:
			handles[i] = calls.Zero(r.Takes[i])
		case m.dice.IntN(4) == 0:
			handles[i] = calls.Copy(o.handle)
		default:
			handles[i] = o.handle
		}
	}
	if r.settles && v.err == nil {
		m.call(ruleByID["compute.Context.Synchronize"], []*object{args[0].scope})
	}
	m.env.Value, m.env.Device = byte(m.dice.Uint32()), m.dice.IntN(m.gpus)
	result, err := r.Invoke(m.env, handles...)
	want := v.err
	if want != nil && r.Silent() {
		want = calls.ErrNoResult
	}
	m.locked = m.locked || v.fatal()
	m.compare(r.ID, args, err, want)
	if err != nil {
		if r.Makes != "" && result != calls.Nil(r.Makes) {
			m.fail("a call that failed gave the handle %v", result)
		}
		return nil
	}
	if got, reads := result.(byte); reads && got != *args[len(args)-1].first {
		m.fail("the first byte is %d, want %d", got, *args[len(args)-1].first)
	}
	made := m.apply(r, args, m.env.Value)
	if made != nil {
		made.handle = result
	}
	return made
}

func (m *machine) compare(id string, args []*object, got, want error) {
	m.past = append(m.past, pastMove{id, args, got})
	m.tally[outcome{id, want}]++
	if !errors.Is(got, want) {
		m.fail("%s gave %v, want %v", id, got, want)
	}
	if _, locked := safety.Lockdown(m.env.Backend); locked != m.locked {
		m.fail("lockdown is %t, want %t", locked, m.locked)
	}
}

func (m *machine) setMode(mode safety.Mode) {
	if m.shared != nil {
		return
	}
	if now := safety.CurrentMode(m.env.Backend); now != m.mode {
		m.fail("the mode is %v, want %v", now, m.mode)
	}
	var want error
	switch {
	case m.locked:
		want = nvrmgpu.ErrLockdown
	case mode < m.mode:
		want = nvrmgpu.ErrInvalidState
	case m.anyLib():
		m.mode = mode
	case safety.Enabled && mode == safety.Runtime:
		want = nvrmgpu.ErrInvalidState
	}
	m.compare("SetMode "+mode.String(), nil, safety.SetMode(m.env.Backend, mode), want)
}

func (m *machine) finish(recorder *object) {
	if recorder.closed {
		return
	}
	recorder.closed = true
	recorder.scope.recordings--
	graph, err := m.env.Finish(recorder.handle.(*compute.Recorder))
	var want error
	if m.locked {
		want = nvrmgpu.ErrLockdown
	} else {
		recorder.endsWith.handle = graph
	}
	m.compare("the end of a recording", []*object{recorder}, err, want)
}

func (m *machine) finishRecordings() {
	for _, recorder := range m.where(func(o *object) bool { return o.kind == "Recorder" }) {
		m.finish(recorder)
	}
}

// closeEverything closes the machine's own objects, in one of the legal orders.
func (m *machine) closeEverything(seed uint64) {
	m.dice = rand.New(rand.NewPCG(seed, seed))
	m.finishRecordings()
	if m.mode == safety.Runtime {
		m.setMode(safety.Deinit)
	}
	for !m.locked {
		open := m.where(func(o *object) bool {
			return o.open() && o.endsWith == nil && !slices.Contains(m.shared, o)
		})
		if len(open) == 0 {
			break
		}
		m.end(pick(m.dice, open), false)
	}
	m.setMode(m.mode)
}
