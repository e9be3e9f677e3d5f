// Package calls knows how to invoke every entry point. The lifecycle properties,
// the fault sweep and the contract tests all run from its one table, and its own
// test fails when safety.Calls lists a call that the table lacks.
//
// It touches the backend and the simulated board that it is given.
package calls

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

// Kind is a type of handle, by its name: "Device", "Stream" and so on.
type Kind string

// Call is one way to invoke an entry point, with arguments that are right apart
// from the handles, which the caller picks.
type Call struct {
	safety.Call
	// ID is the package and the name, and a word more if there are several ways.
	ID string
	// Takes has the kinds of the handles, the receiver first.
	Takes []Kind
	// Makes is the kind of the result, if that is a handle.
	Makes Kind

	fn reflect.Value
}

// Closes reports whether the call ends its receiver.
func (c *Call) Closes() bool {
	return strings.HasSuffix(c.Name, ".Close") || strings.HasSuffix(c.Name, ".CloseAll")
}

// Allowed reports whether the call may be made in a mode.
func (c *Call) Allowed(m safety.Mode) bool { return [...]bool{c.Init, c.Runtime, c.Deinit}[m] }

// Available reports whether this build has the call, and the target's device can do it.
func (c *Call) Available() bool { return (c.InSubset || !safety.Enabled) && !c.Lacking() }

// Lacking reports whether the target's device says that it cannot do the call, with the
// handles that a [Fixture] makes.
func (c *Call) Lacking() bool {
	switch can := target.Supports(); c.Name {
	case "Fence.Export", "Event.ExportFence":
		return !can.ExportFence
	case "Memory.Export", "Buffer.Export", "Context.ImportShared":
		return !can.Export
	case "Memory.ExportReadOnly", "Buffer.ExportReadOnly":
		return !can.ExportReadOnly
	case "Device.ListClockDomains", "Device.ListClockPoints", "Device.SetClocks", "Device.CreateClockRequest",
		"ClockRequest.Wait", "ClockRequest.Close":
		return !can.Clocks
	case "Device.ReadVoltage", "Device.ReadCurrent":
		return !target.HasRails()
	}
	return false
}

// Silent reports whether the call has no error to return, and so gives
// [ErrNoResult] whatever went wrong.
func (c *Call) Silent() bool {
	return c.Name == "Recorder.Input" || c.Name == "InputOf" || c.Name == "Param"
}

// Invoke makes the call, and returns its first result.
func (c *Call) Invoke(e *Env, handles ...any) (result any, err error) {
	in := []reflect.Value{reflect.ValueOf(e)}
	for _, h := range handles {
		in = append(in, reflect.ValueOf(h))
	}
	out := c.fn.Call(in)
	if len(out) == 2 {
		result = out[0].Interface()
	}
	err, _ = out[len(out)-1].Interface().(error)
	return result, err
}

type index struct {
	all   []*Call
	byID  map[string]*Call
	types map[Kind]reflect.Type
}

var indexed = sync.OnceValue(func() *index {
	x := &index{byID: map[string]*Call{}, types: map[Kind]reflect.Type{}}
	listed := map[string]safety.Call{}
	for _, c := range safety.Calls() {
		listed[c.Package+"."+c.Name] = c
	}
	for _, row := range table {
		name, _, _ := strings.Cut(row.id, " ")
		c := &Call{Call: listed[name], ID: row.id, fn: reflect.ValueOf(row.fn)}
		for i := 1; i < c.fn.Type().NumIn(); i++ {
			t := c.fn.Type().In(i)
			c.Takes, x.types[kindOf(t)] = append(c.Takes, kindOf(t)), t
		}
		x.all, x.byID[c.ID] = append(x.all, c), c
	}
	for _, c := range x.all {
		if t := c.fn.Type().Out(0); x.types[kindOf(t)] == t {
			c.Makes = kindOf(t)
		}
	}
	return x
})

func kindOf(t reflect.Type) Kind {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return Kind(t.Name())
}

// All returns the table.
func All() []*Call { return indexed().all }

// Named returns the call with this ID, or nil.
func Named(id string) *Call { return indexed().byID[id] }

// Maker returns the plainest call that makes a handle of this kind.
func Maker(k Kind) *Call {
	all := All()
	return all[slices.IndexFunc(all, func(c *Call) bool { return c.Makes == k })]
}

// Closer returns the Close of this kind, or nil if it needs none.
func Closer(k Kind) *Call {
	name := "." + string(k) + ".Close"
	return cmp.Or(Named("nvrmgpu"+name), Named("compute"+name), Named("selftest"+name))
}

// Nil returns a nil handle. A Fence is no pointer, so its nil is its zero value.
func Nil(k Kind) any { return reflect.Zero(indexed().types[k]).Interface() }

// Zero returns a zero-valued handle.
func Zero(k Kind) any { return Copy(Nil(k)) }

// Copy returns a pointer to a copy of what the handle points to.
func Copy(handle any) any {
	v := reflect.ValueOf(handle)
	if v.Kind() != reflect.Pointer {
		return handle
	}
	twin := reflect.New(v.Type().Elem())
	if !v.IsNil() {
		twin.Elem().Set(v.Elem())
	}
	return twin.Interface()
}

// KindOf returns the kind of a handle.
func KindOf(handle any) Kind {
	if handle == nil {
		return ""
	}
	return kindOf(reflect.TypeOf(handle))
}
