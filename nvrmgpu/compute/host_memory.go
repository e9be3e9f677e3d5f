package compute

import (
	"encoding/binary"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// The GPU cannot reach Go's heap, so a Host slice passes through staging memory,
// one part of its box at a time. A source's parts travel in the stream's command
// ring, and a destination's through its readback block.

// staged returns the commands that move p between the GPU's side and packed
// staging memory, whose address the caller adds, and their count of pieces.
func (t *transfer) staged(p memory.Part) (hal.Transfer, int) {
	commands := t.commands()
	commands.Width, commands.Height, commands.Depth = p.Width, p.Height, p.Depth
	packed := hal.Surface{Pitch: p.Width, SlicePitch: p.Width * p.Height}
	if t.src.host != nil {
		commands.Dst, commands.Src = commands.Dst.From(p.X, p.Y, p.Z), packed
	} else {
		commands.Dst, commands.Src = packed, commands.Src.From(p.X, p.Y, p.Z)
	}
	pieces := commands.Plan()
	return commands, pieces
}

func (s *stream) upload(call *entry.Call, t *transfer) (last queue.Point, err error) {
	err = t.EachPart(s.readback.Size, maxPieces, func(p memory.Part) (err error) {
		commands, pieces := t.staged(p)
		op := queue.Operation{Description: &copyDescription, Words: pieces * hal.PieceWords, DataBytes: p.Bytes(), Uses: 1, Bytes: p.Bytes()}
		last, err = s.submitPart(call, last, op, func(e *queue.Encoder) {
			t.use(e)
			var staging []byte
			staging, commands.Src.Address = e.Data()
			t.src.Pack(staging, t.src.host, p)
			e.Words = commands.Pieces(e.Words, 0, pieces)
		})
		return err
	})
	return last, err
}

func (s *stream) download(call *entry.Call, t *transfer) error {
	var last queue.Point
	moved := 0
	return t.EachPart(s.readback.Size, maxPieces, func(p memory.Part) (err error) {
		if err := s.queue.TakeTurn(call, s.readbackTurn); err != nil {
			return s.queue.Report(call, s.queue.Tail(), err)
		}
		defer s.readbackTurn.Release()
		commands, pieces := t.staged(p)
		commands.Dst.Address = s.readback.Address
		op := queue.Operation{Description: &copyDescription, Words: pieces * hal.PieceWords, Uses: 1, Bytes: p.Bytes()}
		// The first part hands the earlier work over, and the last one the source.
		op.HandsOver = moved == 0 || moved+p.Bytes() == t.Bytes()
		moved += p.Bytes()
		last, err = s.submitPart(call, last, op, func(e *queue.Encoder) {
			t.use(e)
			e.Words = commands.Pieces(e.Words, 0, pieces)
		})
		if err == nil && op.HandsOver {
			err = s.queue.Wait(call, last)
		} else if err == nil {
			err = s.queue.WaitForRoom(call, last)
		}
		if err == nil {
			t.dst.Unpack(t.dst.host, s.readback.Bytes, p)
		}
		return err
	})
}

// runOnCPU does, in the stream's order, a transfer that the GPU has no part in.
func (s *stream) runOnCPU(call *entry.Call, t *transfer) error {
	if err := s.queue.Resume(call); err != nil {
		return err
	}
	if err := s.queue.Synchronize(call); err != nil {
		return err
	}
	return t.runOnCPU(call)
}

// cpuPartBytes is how much the CPU copies between two looks at the call's limits.
const cpuPartBytes = 16 << 20

func (t *transfer) runOnCPU(call *entry.Call) error {
	var pattern [4]byte
	binary.LittleEndian.PutUint32(pattern[:], t.fillValue)
	return t.EachPart(cpuPartBytes, t.Depth, func(p memory.Part) error {
		if err := call.Continue(); err != nil {
			return err
		}
		for z := range p.Depth {
			for y := range p.Height {
				row := t.dst.PartRow(t.dst.host, p, y, z)
				if t.fillBytes == 0 {
					copy(row, t.src.PartRow(t.src.host, p, y, z))
				} else {
					repeat(row, pattern[:t.fillBytes])
				}
			}
		}
		return nil
	})
}

// repeat fills row with copies of pattern.
func repeat(row, pattern []byte) {
	for n := copy(row, pattern); n < len(row); n *= 2 {
		copy(row[n:], row[:n])
	}
}
