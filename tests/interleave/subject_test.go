//go:build !nosim

package interleave

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/tests/internal/calls"
	"github.com/nvrm-go/nvrm/tests/internal/workload"
)

// reach is how much of the scene's work a call may wait for.
type reach int

const (
	nothing reach = iota
	ownWork
	allWork
)

// waits lists the calls whose nil vouches for work. Apart from them, only Close and an
// enqueue on a full stream may wait, so a new wait times out here until it is listed.
var waits = map[string]reach{
	"Stream.Synchronize": ownWork, "Event.Synchronize": ownWork, "Event.WaitUntil": ownWork, "Fence.Wait": ownWork,
	"Context.Copy": ownWork, "Context.Fill": ownWork, "Context.Synchronize": allWork,
}

// subject is a way to make a call.
type subject struct {
	*calls.Call
	name    string
	vouches reach
	// full leaves no room on the call's stream.
	full bool
	// invoke, if not nil, makes the call in place of the table's row.
	invoke func(*scene) (any, error)
}

func (c *subject) takes(kind calls.Kind) bool { return slices.Contains(c.Takes, kind) }

// inContext reports whether the call is made on a context, or on something in one.
func (c *subject) inContext() bool {
	return (c.Package == "compute" || c.Package == "selftest") && len(c.Takes) > 0 && !c.takes("Device")
}

func (c *subject) mayWaitFor() reach {
	switch {
	case c.Name == "Context.CloseAll":
		return allWork
	case c.Closes(), c.full:
		return ownWork
	}
	return c.vouches
}

func (c *subject) call(sc *scene) (any, error) {
	if c.invoke != nil {
		return c.invoke(sc)
	}
	return c.Invoke(sc.fixture.Env, sc.handles...)
}

// subjects returns the table's calls, and the ways to make them that take other paths.
func subjects() (all []*subject) {
	for _, c := range calls.All() {
		// Since needs finished work, and a context with anything in it is closed by CloseAll.
		if !c.Available() || c.Exempt || c.Name == "Event.Since" || c.Name == "Context.Close" {
			continue
		}
		all = append(all, &subject{Call: c, name: c.ID, vouches: waits[c.Name]})
		if strings.HasPrefix(c.Name, "Stream.") && len(c.Takes) > 1 {
			all = append(all, &subject{Call: c, name: c.ID + " when full", full: true})
		}
	}
	streamCopy, recovery := calls.Named("compute.Stream.Copy"), calls.Named("compute.Context.Recover")
	return append(all,
		&subject{Call: streamCopy, name: streamCopy.ID + " of several parts", vouches: ownWork, invoke: roundTrip},
		&subject{Call: recovery, name: recovery.ID + " of a timeout", invoke: recoverTimeout})
}

func recoverTimeout(sc *scene) (any, error) { return nil, sc.gpu.Recover(nvrmgpu.ErrTimeout) }

var errWrongBytes = errors.New("every call gave nil, but the bytes are wrong")

// roundTrip uploads and downloads more than is staged at once.
func roundTrip(sc *scene) (any, error) {
	sent := bytes.Repeat([]byte{calledValue}, 2*stagingBytes+1)
	got := make([]byte, len(sent))
	buffer, err := sc.gpu.CreateBuffer(len(sent), nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = buffer.Close() }() // The strike may have closed it.
	if err := sc.own.Copy(workload.Upload(buffer, sent)); err != nil {
		return nil, err
	}
	if err = sc.own.Copy(workload.Download(got, buffer)); err == nil && !bytes.Equal(got, sent) {
		return nil, errWrongBytes
	}
	return nil, err
}
