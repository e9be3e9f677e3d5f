//go:build !nosim

package contract

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

// These tests call the library from host functions. A deadlock shows as ErrTimeout.

// reaches has the ways in which a program lets work get at a buffer without naming it.
var reaches = map[string]func(*compute.Buffer){
	"named only": func(*compute.Buffer) {},
	"sliced":     func(b *compute.Buffer) { must(b.Bytes()) },
	"addressed":  func(b *compute.Buffer) { must(b.Info()) },
}

func withHostFunctions(t *testing.T, test func(*site)) {
	if tags.Safety {
		t.Skip("the safety build has no host functions")
	}
	synctest.Test(t, func(t *testing.T) {
		s := bubbleSite(t, time.Minute)
		test(s)
		s.ok(s.gpu.Synchronize(t.Context()))
	})
}

func forEachReach(t *testing.T, test func(s *site, word func() *compute.Buffer)) {
	for name, reach := range reaches {
		t.Run(name, func(t *testing.T) {
			withHostFunctions(t, func(s *site) {
				test(s, func() *compute.Buffer {
					b := s.word()
					reach(b)
					return b
				})
			})
		})
	}
}

// readBack returns a host function that sleeps, and then expects to copy value out of b.
func (s *site) readBack(delay time.Duration, b *compute.Buffer, value byte) func() {
	return func() {
		time.Sleep(delay)
		got := make([]byte, 1)
		err := s.gpu.Copy(s.t.Context(), &compute.Copy{Dst: compute.Region{Host: got}, Src: compute.Region{Buffer: b}, WidthBytes: 1})
		if err != nil || got[0] != value {
			s.t.Errorf("a host function read %d and got %v, want %d", got[0], err, value)
		}
	}
}

// launchAside queues a kernel on memory of its own.
func (s *site) launchAside(stream *compute.Stream) {
	s.ok(stream.Launch(s.kernel("mix"), compute.Ptr(s.word(), 0), compute.Ptr(s.word(), 0), compute.Value(uint32(0))))
}

func TestHostFunctionsOfSeveralStreamsReadBackTheirOwnBuffers(t *testing.T) {
	for _, apart := range []time.Duration{0, time.Second, -time.Second} {
		forEachReach(t, func(s *site, word func() *compute.Buffer) {
			for i := range 3 {
				stream, b := s.stream("camera"), word()
				for frame := range byte(3) {
					s.ok(stream.Fill(set(b, uint32(frame))), stream.RunHost(s.readBack(5*time.Second+time.Duration(i)*apart, b, frame)))
					s.launchAside(stream)
				}
			}
		})
	}
}

func TestAHostFunctionsCopyComesBeforeWorkThatWaitsForIt(t *testing.T) {
	forEachReach(t, func(s *site, word func() *compute.Buffer) {
		// The last stream is made first, so that the chain runs against the order of the streams.
		last, middle, first, b := s.stream("last"), s.stream("middle"), s.stream("first"), word()
		read, passed := must(s.gpu.CreateEvent(nil)), must(s.gpu.CreateEvent(nil))
		s.ok(first.Fill(set(b, 1)), first.RunHost(s.readBack(time.Second, b, 1)), first.Record(read),
			middle.WaitEvent(read), middle.Record(passed),
			last.WaitEvent(passed), last.Fill(set(b, 2)), last.RunHost(s.readBack(0, b, 2)))
		s.launchAside(last)
	})
}

func TestAHostFunctionsCopyComesAfterWorkThatDoesNotWaitForIt(t *testing.T) {
	forEachReach(t, func(s *site, word func() *compute.Buffer) {
		reader, writer, slow, b := s.stream("reader"), s.stream("writer"), s.stream("slow"), word()
		read, ready := must(s.gpu.CreateEvent(nil)), must(s.gpu.CreateEvent(nil))
		s.ok(reader.RunHost(s.readBack(time.Second, b, 1)), reader.Record(read),
			slow.RunHost(func() { time.Sleep(2 * time.Second) }), slow.Record(ready),
			writer.WaitEvent(ready), writer.Fill(set(b, 1)), writer.WaitEvent(read), writer.Fill(set(b, 2)))
	})
}

func TestAHostFunctionsCopyDoesNotWaitForWhatALaterUseWaitsFor(t *testing.T) {
	withHostFunctions(t, func(s *site) {
		reader, writer, b, read := s.stream("reader"), s.stream("writer"), s.word(), must(s.gpu.CreateEvent(nil))
		release := s.stall(writer)
		s.ok(reader.RunHost(s.readBack(time.Second, b, 0)), reader.Record(read), writer.WaitEvent(read), writer.Fill(set(b, 1)),
			reader.Synchronize(s.t.Context()))
		release()
	})
}

func TestAHostFunctionClosesItsOwnStream(t *testing.T) {
	withHostFunctions(t, func(s *site) {
		stream, closed := s.stream("stream"), make(chan error)
		s.ok(stream.RunHost(func() {
			time.Sleep(time.Second)
			closed <- stream.Close()
		}))
		s.ok(<-closed)
	})
}

// Events order the uses of each buffer, so every read must see the fill that was queued last before it.
func TestRandomHostFunctionsReadWhatASequentialProgramWould(t *testing.T) {
	forEachReach(t, func(s *site, word func() *compute.Buffer) {
		dice := rand.New(rand.NewPCG(testutil.Seed(), 0))
		type tracked struct {
			buffer *compute.Buffer
			used   *compute.Event
			value  byte
		}
		var streams [4]*compute.Stream
		var words [5]tracked
		for i := range streams {
			streams[i] = s.stream("")
		}
		for i := range words {
			words[i] = tracked{buffer: word(), used: must(s.gpu.CreateEvent(nil))}
		}
		for step := range byte(120) {
			stream, w := streams[dice.IntN(len(streams))], &words[dice.IntN(len(words))]
			s.ok(stream.WaitEvent(w.used))
			switch dice.IntN(5) {
			case 0:
				s.launchAside(stream)
			case 1, 2:
				w.value = step
				s.ok(stream.Fill(set(w.buffer, uint32(step))))
			default:
				s.ok(stream.RunHost(s.readBack(time.Duration(dice.IntN(3))*time.Millisecond, w.buffer, w.value)))
			}
			s.ok(stream.Record(w.used))
		}
	})
}
