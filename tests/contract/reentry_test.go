//go:build !nosim

package contract

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

// These tests call the library from host functions. A deadlock shows as ErrTimeout.

// reaches has the ways in which a program lets work get at a buffer without naming it.
var reaches = map[string]func(*compute.Buffer){
	"named only": func(*compute.Buffer) {},
	"sliced":     func(b *compute.Buffer) { must(b.Bytes()) },
	"addressed":  func(b *compute.Buffer) { must(b.Info()) },
}

func inBubbleWithHostFunctions(t *testing.T, test func(*site)) {
	if tags.Safety {
		t.Skip("the safety build has no host functions")
	}
	synctest.Test(t, func(t *testing.T) { test(bubbleSite(t, time.Minute)) })
}

// withHostFunctions also expects all the work to end well.
func withHostFunctions(t *testing.T, test func(*site)) {
	inBubbleWithHostFunctions(t, func(s *site) {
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

// neighbours has the ways in which a second context can share the process with s.
var neighbours = map[string]func(s *site) *site{
	"same board":  func(s *site) *site { return openSite(s.t, s.Rig, time.Minute) },
	"other board": func(s *site) *site { return bubbleSite(s.t, time.Minute) },
}

func (s *site) slicedWord(value uint32) *compute.Buffer {
	b := s.word()
	s.ok(s.gpu.Fill(s.t.Context(), set(b, value)))
	must(b.Bytes())
	return b
}

func TestHostFunctionsOfTwoContextsReadEachOthersBuffers(t *testing.T) {
	for name, neighbour := range neighbours {
		t.Run(name, func(t *testing.T) {
			for _, apart := range []time.Duration{0, time.Second, -time.Second} {
				withHostFunctions(t, func(s *site) {
					other := neighbour(s)
					ours, theirs := s.slicedWord(1), other.slicedWord(2)
					s.ok(s.stream("ours").RunHost(other.readBack(2*time.Second, theirs, 2)),
						other.stream("theirs").RunHost(s.readBack(2*time.Second+apart, ours, 1)),
						other.gpu.Synchronize(s.t.Context()))
				})
			}
		})
	}
}

// handOver makes to wait for what from has queued, through a fence.
func (s *site) handOver(from, to *compute.Stream) {
	event := must(s.gpu.CreateEvent(nil))
	s.ok(from.Record(event))
	fd := must(event.ExportFence())
	s.ok(to.WaitFence(fd), syscall.Close(fd))
}

func TestAHostFunctionsCopyComesBeforeWorkBehindItsFenceAndAfterOtherFences(t *testing.T) {
	target.Need(t, target.Supports().ExportFence)
	forEachReach(t, func(s *site, word func() *compute.Buffer) {
		other := neighbours["same board"](s)
		reader, writer, slow, relay, b := s.stream("reader"), s.stream("writer"), s.stream("slow"), other.stream("relay"), word()
		s.ok(reader.RunHost(s.readBack(time.Second, b, 1)), slow.RunHost(func() { time.Sleep(2 * time.Second) }))
		s.handOver(reader, relay)
		s.handOver(slow, writer)
		s.ok(writer.Fill(set(b, 1)))
		other.handOver(relay, writer)
		s.ok(writer.Fill(set(b, 2)), writer.RunHost(s.readBack(0, b, 2)), writer.Synchronize(s.t.Context()))
	})
}

func TestAHostFunctionsCopyComesBeforeAnotherThatWaitsForIt(t *testing.T) {
	for _, apart := range []time.Duration{0, time.Second, -time.Second} {
		withHostFunctions(t, func(s *site) {
			reader, b := s.stream("reader"), s.slicedWord(1)
			s.ok(reader.RunHost(s.readBack(2*time.Second, b, 1)), s.stream("follower").RunHost(func() {
				time.Sleep(2*time.Second + apart)
				if err := reader.Synchronize(s.t.Context()); err != nil {
					t.Error(err)
				}
			}))
		})
	}
}

func TestAHostFunctionClosesABufferOfWorkThatWaitsForIt(t *testing.T) {
	withHostFunctions(t, func(s *site) {
		closer, writer, b, passed := s.stream("closer"), s.stream("writer"), s.word(), must(s.gpu.CreateEvent(nil))
		closed := make(chan error)
		s.ok(closer.RunHost(func() {
			time.Sleep(time.Second)
			closed <- b.Close()
		}), closer.Record(passed), writer.WaitEvent(passed), writer.Fill(set(b, 1)))
		s.ok(<-closed)
	})
}

func TestAHostFunctionsCopyTimesOutOnWorkThatIsOnlySlow(t *testing.T) {
	withHostFunctions(t, func(s *site) {
		slow, b, copied := s.stream("slow"), s.word(), make(chan error)
		release := s.stall(slow)
		s.ok(slow.Fill(set(b, 1)), s.stream("reader").RunHost(func() {
			ctx, cancel := context.WithTimeout(s.t.Context(), 25*time.Millisecond)
			defer cancel()
			copied <- s.gpu.Fill(ctx, set(b, 2))
		}))
		start := time.Now()
		want(t, <-copied, nvrmgpu.ErrTimeout)
		if took := time.Since(start); took < 25*time.Millisecond || took > 35*time.Millisecond {
			t.Errorf("the call took %v, want 25ms and at most the 10 in which a wait notices that", took)
		}
		release()
	})
}

// inFunction queues a host function that sleeps and then makes a call, and returns where the call's error arrives.
func (s *site) inFunction(stream *compute.Stream, delay time.Duration, call func() error) <-chan error {
	result := make(chan error, 1)
	s.ok(stream.RunHost(func() {
		time.Sleep(delay)
		result <- call()
	}))
	return result
}

func TestHostFunctionsDoNotWaitForEachOtherAfterAStop(t *testing.T) {
	calls := map[string]func(*site, *compute.Buffer, *compute.Stream) error{
		"Fill":     func(s *site, b *compute.Buffer, _ *compute.Stream) error { return s.gpu.Fill(s.t.Context(), set(b, 1)) },
		"Reset":    func(s *site, _ *compute.Buffer, _ *compute.Stream) error { return s.gpu.Reset() },
		"CloseAll": func(s *site, _ *compute.Buffer, _ *compute.Stream) error { return s.gpu.CloseAll() },
		"enqueue on the other's stream": func(_ *site, b *compute.Buffer, other *compute.Stream) error {
			return errors.Join(other.Acknowledge(), other.Fill(set(b, 1)))
		},
	}
	stops := map[string]func(*site){"Reset": func(s *site) { _ = s.gpu.Reset() }, "fault": func(s *site) { _ = s.fault() }}
	for callName, call := range calls {
		for stopName, stop := range stops {
			t.Run(stopName+"/"+callName, func(t *testing.T) {
				inBubbleWithHostFunctions(t, func(s *site) {
					start, b, streams := time.Now(), s.slicedWord(0), []*compute.Stream{s.stream("a"), s.stream("b")}
					var results []<-chan error
					for i, stream := range streams {
						results = append(results, s.inFunction(stream, 2*time.Second, func() error { return call(s, b, streams[1-i]) }))
					}
					time.Sleep(time.Second)
					stop(s)
					if err := errors.Join(<-results[0], <-results[1]); errors.Is(err, nvrmgpu.ErrTimeout) || time.Since(start) > 10*time.Second {
						t.Errorf("after %v the calls gave %v", time.Since(start), err)
					}
					time.Sleep(time.Second) // What a function could reach is freed once it has returned.
				})
			})
		}
	}
}

func TestAHostFunctionsCloseWaitsForTheUsesThatAreNotBehindIt(t *testing.T) {
	closes := map[string]func(*site, *compute.Buffer, *compute.Stream) error{
		"buffer": func(_ *site, b *compute.Buffer, _ *compute.Stream) error { return b.Close() },
		"stream": func(_ *site, _ *compute.Buffer, writer *compute.Stream) error { return writer.Close() },
		"all":    func(s *site, _ *compute.Buffer, _ *compute.Stream) error { return s.gpu.CloseAll() },
	}
	// The buffer's last such use ends after 2 s, and the stream's last such work after 4.
	ends := map[string]time.Duration{"buffer": 2 * time.Second, "stream": 4 * time.Second, "all": 4 * time.Second}
	for name, closeIt := range closes {
		t.Run(name, func(t *testing.T) {
			inBubbleWithHostFunctions(t, func(s *site) {
				start, sleep := time.Now(), func() { time.Sleep(2 * time.Second) }
				closer, writer, b, passed := s.stream("closer"), s.stream("writer"), s.word(), must(s.gpu.CreateEvent(nil))
				closed := s.inFunction(closer, time.Second, func() error { return closeIt(s, b, writer) })
				s.ok(closer.Record(passed), writer.RunHost(sleep), writer.Fill(set(b, 1)), writer.RunHost(sleep),
					writer.WaitEvent(passed), writer.Fill(set(b, 2)))
				if s.ok(<-closed); time.Since(start).Truncate(time.Second) != ends[name] {
					t.Errorf("Close returned after %v, want %v", time.Since(start), ends[name])
				}
			})
		})
	}
}

func TestAHostFunctionsCloseDoesNotWaitAgainForOverdueWork(t *testing.T) {
	withHostFunctions(t, func(s *site) {
		own, slow, ours, theirs := s.stream("own"), s.stream("slow"), s.word(), s.word()
		release, start := s.stall(slow), time.Now()
		closed := s.inFunction(own, 90*time.Second, func() error {
			want(t, theirs.Close(), nvrmgpu.ErrTimeout)
			return ours.Close()
		})
		s.ok(own.Fill(set(ours, 1)), slow.Fill(set(theirs, 1)))
		want(t, s.gpu.Synchronize(s.t.Context()), nvrmgpu.ErrTimeout)
		if s.ok(<-closed); time.Since(start) > 91*time.Second {
			t.Errorf("the closes ended after %v, want 90s", time.Since(start))
		}
		release()
	})
}

func TestAHostFunctionsCopyWaitsOnlyForWorkThatMayReachItsBuffer(t *testing.T) {
	forEachReach(t, func(s *site, word func() *compute.Buffer) {
		reader, other, b, read := s.stream("reader"), s.stream("other"), word(), must(s.gpu.CreateEvent(nil))
		fills := must(s.gpu.CreateGraph(func(r *compute.Recorder) error { return r.Fill(set(s.word(), 1)) }, nil))
		release := s.stall(other)
		s.ok(other.LaunchGraph(fills), reader.RunHost(s.readBack(time.Second, b, 0)), reader.Record(read),
			other.WaitEvent(read), other.RunHost(func() {}))
		s.launchAside(other)
		s.ok(reader.Synchronize(s.t.Context()))
		release()
	})
}

func TestAHostFunctionsCopyWaitsForEarlierWorkThatMayReachItsBuffer(t *testing.T) {
	for name, queue := range map[string]func(s *site, stream *compute.Stream, b *compute.Buffer){
		"function": func(s *site, stream *compute.Stream, b *compute.Buffer) {
			must(b.Bytes())
			s.ok(stream.RunHost(func() {}))
		},
		"launch": func(s *site, stream *compute.Stream, b *compute.Buffer) {
			must(b.Info())
			s.launchAside(stream)
		},
		"graph": func(s *site, stream *compute.Stream, b *compute.Buffer) {
			must(b.Info())
			s.ok(stream.LaunchGraph(must(s.gpu.CreateGraph(func(r *compute.Recorder) error {
				return r.Launch(s.kernel("mix"), compute.Ptr(s.word(), 0), compute.Ptr(s.word(), 0), compute.Value(uint32(0)))
			}, nil))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withHostFunctions(t, func(s *site) {
				reader, other, b, read := s.stream("reader"), s.stream("other"), s.word(), must(s.gpu.CreateEvent(nil))
				start := time.Now()
				time.AfterFunc(3*time.Second, s.stall(other))
				queue(s, other, b)
				s.ok(reader.RunHost(s.readBack(time.Second, b, 0)), reader.Record(read), other.WaitEvent(read))
				queue(s, other, b)
				if s.ok(reader.Synchronize(s.t.Context())); time.Since(start) < 3*time.Second {
					t.Errorf("the copy ended after %v, before that work", time.Since(start))
				}
			})
		})
	}
}

// Each function's copy would wait for the other function. Only the reader's has a sure reason.
func TestOfTwoHostFunctionsTheOneThatOnlyGuessesGivesWay(t *testing.T) {
	for _, apart := range []time.Duration{0, time.Second, -time.Second} {
		for _, guess := range []string{"sliced", "addressed"} {
			forEachReach(t, func(s *site, word func() *compute.Buffer) {
				producer, reader, unrelated, b := s.stream("producer"), s.stream("reader"), s.word(), word()
				reaches[guess](unrelated)
				s.ok(producer.RunHost(s.readBack(2*time.Second+apart, unrelated, 0)), producer.Fill(set(b, 7)), producer.RunHost(func() {}),
					reader.RunHost(s.readBack(2*time.Second, b, 7)))
				s.launchAside(reader)
			})
		}
	}
}

func TestAWaitForALaunchWinsOverOneForAHostFunction(t *testing.T) {
	for _, apart := range []time.Duration{time.Second, -time.Second} {
		withHostFunctions(t, func(s *site) {
			producer, reader, unrelated, b := s.stream("producer"), s.stream("reader"), s.slicedWord(1), s.word()
			must(b.Info())
			produced := s.inFunction(producer, 2*time.Second+apart, func() error { return s.gpu.Fill(s.t.Context(), set(unrelated, 2)) })
			s.launchAside(producer)
			s.ok(<-s.inFunction(reader, 2*time.Second, func() error { return s.gpu.Fill(s.t.Context(), set(b, 1)) }))
			if len(produced) == 0 {
				t.Error("the fill came before the launch")
			}
		})
	}
}

func TestAnAbandonedHostFunctionsCopyComesAfterNewWorkOnItsStream(t *testing.T) {
	withHostFunctions(t, func(s *site) {
		stream, b := s.stream("stream"), s.word()
		read := s.inFunction(stream, 90*time.Second, func() error {
			s.readBack(0, b, 7)()
			return nil
		})
		time.Sleep(time.Second)
		s.ok(s.gpu.Reset(), stream.Acknowledge(), stream.RunHost(func() { time.Sleep(40 * time.Second) }), stream.Fill(set(b, 7)))
		s.ok(<-read)
	})
}

func TestAHostFunctionsCloseGivesWayToAnothersCopy(t *testing.T) {
	for _, apart := range []time.Duration{0, time.Second, -time.Second} {
		withHostFunctions(t, func(s *site) {
			producer, reader, spent, b := s.stream("producer"), s.stream("reader"), s.word(), s.word()
			closed := s.inFunction(producer, 2*time.Second+apart, spent.Close)
			s.ok(producer.Fill(set(b, 7)), reader.RunHost(s.readBack(2*time.Second, b, 7)), reader.Fill(set(spent, 1)))
			s.ok(<-closed)
		})
	}
}

// Of two such calls on one stream, the second waits for its turn, and so only indirectly for the stream.
func TestAHostFunctionsCopyComesBeforeOthersThatQueueForItsFollower(t *testing.T) {
	for name, call := range map[string]func(*site, *compute.Stream) error{
		"download": func(s *site, stream *compute.Stream) error {
			return stream.Copy(&compute.Copy{Dst: compute.Region{Host: make([]byte, 4)}, Src: compute.Region{Buffer: s.word()}, WidthBytes: 4})
		},
		"fence": func(s *site, stream *compute.Stream) error {
			s.stall(stream)()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			withHostFunctions(t, func(s *site) {
				reader, follower, read := s.stream("reader"), must(s.gpu.CreateStream(&compute.StreamAttr{QueueDepth: 1})), must(s.gpu.CreateEvent(nil))
				s.ok(reader.RunHost(s.readBack(2*time.Second, s.slicedWord(1), 1)), reader.Record(read), follower.WaitEvent(read))
				first := s.inFunction(s.stream("first"), time.Second, func() error { return call(s, follower) })
				second := s.inFunction(s.stream("second"), time.Second, func() error { return call(s, follower) })
				s.ok(<-first, <-second)
			})
		})
	}
}
