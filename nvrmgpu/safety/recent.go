package safety

import (
	"fmt"
	"time"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

// Record is an entry of the flight recorder: an operation that was queued, or a call
// that has returned. An enqueue that succeeds appears only as its operations.
type Record struct {
	// Sequence orders all the records of a backend. A gap means that records have been overwritten.
	Sequence uint64 `json:"sequence"`
	// Time is when a wait or a failed call returned, the first if it has Repeats. It is zero for other records.
	Time time.Time `json:"time,omitzero"`

	// Object is the type of the call's receiver or of the operation's queue, such as "Stream".
	// Label is its label, and ID a number that no other object of the process has.
	// They are zero for a call that has no receiver.
	Object string `json:"object,omitzero"`
	Label  string `json:"label,omitzero"`
	ID     uint64 `json:"id,omitzero"`

	// Operation is "copy", "fill", "launch", "graph", "record", "wait", "host" or "submit".
	// Name is that of its kernel, or the label of its graph or event.
	Operation string `json:"operation,omitzero"`
	Name      string `json:"name,omitzero"`

	// Call is the entry point, such as "Stream.Synchronize". Error is the text of its error,
	// up to 4,096 characters.
	Call  string `json:"call,omitzero"`
	Error string `json:"error,omitzero"`
	// Repeats is how many more times the call was made on the same object with the same
	// error or none, while nothing else was recorded.
	Repeats uint64 `json:"repeats,omitzero"`
}

// String returns the record as one line, with its time in UTC.
func (r Record) String() string {
	line := fmt.Appendf(nil, "#%d", r.Sequence)
	if !r.Time.IsZero() {
		line = r.Time.UTC().AppendFormat(line, " 2006-01-02T15:04:05.000000Z")
	}
	if r.Label != "" {
		line = fmt.Appendf(line, " %s %q:", r.Object, r.Label)
	} else if r.Object != "" {
		line = fmt.Appendf(line, " %s %d:", r.Object, r.ID)
	}
	// An error's text names its call.
	what := r.Error
	if what == "" {
		what = r.Call + r.Operation
	}
	line = fmt.Appendf(line, " %s", errs.Printable(what))
	if r.Name != "" {
		line = fmt.Appendf(line, " %s", errs.Printable(r.Name))
	}
	if r.Repeats > 0 {
		line = fmt.Appendf(line, " (%d times)", r.Repeats+1)
	}
	return string(line)
}

// Recent returns what the backend did last, oldest first: the last 63 operations of each
// stream or channel, the last 128 calls that succeeded, the last 32 errors, and the fatal
// error if there was one. It includes the 16 streams or channels that were closed last.
//
// It never fails and never waits, and it works in lockdown. The calls that lockdown
// refuses are not recorded, so the result goes on showing what led up to it.
//
//nvrm:exempt
func Recent(b nvrmgpu.Backend) []Record {
	notes := core.Backend(b).Domain().Recent()
	records := make([]Record, len(notes))
	for i := range notes {
		n, r := &notes[i], &records[i]
		r.Sequence, r.Time, r.Call, r.Error, r.Repeats = n.Sequence, n.Time, n.Call, n.Error, n.Repeats
		r.Object, r.Label, r.ID = n.Object.Kind, n.Object.Label, n.Object.ID
		if n.Work != nil {
			r.Operation, r.Name = n.Work.Kind, n.Work.Name
		}
	}
	return records
}
