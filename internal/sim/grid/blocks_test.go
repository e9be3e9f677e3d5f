package grid

import "testing"

func TestReturnedBlocksGoOutFirstAndSinglyOnlyIfAwaited(t *testing.T) {
	var q blockQueue
	q.reset(1000)
	first, second := q.take(100, 2), q.take(100, 2)
	first.next, second.next = 98, 150
	q.takeBack(&second, false)
	q.takeBack(&first, true)
	for _, want := range []batch{{98, 99}, {99, 100}, {150, 190}, {190, 200}, {200, 240}} {
		if got := q.take(40, 2); got != want {
			t.Fatalf("took %v, want %v", got, want)
		}
	}
	for next := uint64(240); next < 1000; {
		got := q.take(1000, 2)
		if got.next != next || got.empty() || got.size() > max((1000-next)/4, 1) {
			t.Fatalf("took %v when block %d was next", got, next)
		}
		next = got.end
	}
	if !q.empty() || !q.take(1, 2).empty() {
		t.Error("there are blocks past the end")
	}
}
