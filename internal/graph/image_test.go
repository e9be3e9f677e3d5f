package graph

import (
	"encoding/binary"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/queue"
)

func TestANodeIsTimedOnlyIfItsTimesLieWithinItsLaunch(t *testing.T) {
	const start, end = 100, 200
	fill, event := Node{Transfer: new(Transfer)}, Node{Event: new(Event)}
	for _, c := range []struct {
		node     Node
		from, to uint64
		timed    bool
	}{
		{fill, start, end, true},
		{fill, 150, 150, true},
		{fill, start - 1, end, false},
		{fill, start, end + 1, false},
		{fill, 151, 150, false},
		{event, 110, 120, false},
	} {
		m := image{graph: &Graph{nodes: []Node{c.node}}, bytes: make([]byte, 2*hal.TimestampBytes)}
		binary.LittleEndian.PutUint64(m.bytes[hal.TimestampOffset:], c.from)
		binary.LittleEndian.PutUint64(m.bytes[hal.TimestampBytes+hal.TimestampOffset:], c.to)
		timed := false
		m.Times(start, end, func(_ *queue.Description, _ int, from, to uint64) { timed = from == c.from && to == c.to })
		if timed != (c.timed && !tags.Safety) {
			t.Errorf("that a node from %d to %d is timed is %v", c.from, c.to, timed)
		}
	}
}
