package graph

import (
	"slices"
	"testing"

	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

func TestAnInlineOperationTakesAllThatFitsAndNoMore(t *testing.T) {
	const dataBytes = 4 * hal.DataAlign
	launch, event := Node{Launch: &Launch{Kernel: &hal.Kernel{DataBytes: hal.DataAlign}}}, Node{Event: new(Event)}
	var op queue.Operation

	// The progress words take the room of one launch.
	launches := program{nodes: slices.Repeat([]Node{launch}, 5)}
	if to := launches.fill(&op, cursor{}, dataBytes); to != (cursor{node: 3}) || op.DataBytes != dataBytes {
		t.Errorf("the launches end at %+v, with %d bytes", to, op.DataBytes)
	}

	// The start takes 42 words, each event 18 and each piece 40, which makes 32,768.
	pieces := program{nodes: append(slices.Repeat([]Node{event}, 7), Node{Transfer: &Transfer{Pieces: 1000}})}
	if to := pieces.fill(&op, cursor{}, dataBytes); to != (cursor{node: 7, piece: 815}) || op.Words != queue.MaxWords {
		t.Errorf("the pieces end at %+v, with %d words", to, op.Words)
	}
}

func TestALaunchReservesTheWordsThatItsHeadersTake(t *testing.T) {
	chip := testutil.Must(hal.FindChip("ga10b", 87, hal.Classes{Host: 0xC76F, Copy: 0xC7B5, Compute: 0xC7C0}))
	texture := hal.Texture{Shape: hal.TypeBuffer, Width: 1, ChannelBytes: 1, Channels: 1}
	args := Arguments{Count: 1, Input: func(int) (*queue.Resource, uint64) { return nil, 0 }}
	for count := range 3 {
		headers := slices.Repeat([]Header{{Header: texture.Header(chip)}}, count)
		if words := writeHeaders(nil, headers, new(hal.State), &args, 0, 0, 0); len(words) != headerWords(headers) {
			t.Errorf("%d headers take %d words, and %d are reserved", count, len(words), headerWords(headers))
		}
	}
}
