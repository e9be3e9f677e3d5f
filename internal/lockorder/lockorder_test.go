package lockorder

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fataltest"
)

// precedes searches the lines of order.txt for a path from a to b.
func precedes(lines []string, a, b string) bool {
	return slices.ContainsFunc(lines, func(line string) bool {
		next, ok := strings.CutPrefix(line, a+" < ")
		return ok && (next == b || precedes(lines, next, b))
	})
}

// No second goroutine is needed: a violation is caught without a deadlock.
func TestEveryPairOfRanksFollowsTheDeclaredOrder(t *testing.T) {
	t.Attr("verifies", "SR-08")
	text, err := os.ReadFile("order.txt")
	if err != nil {
		t.Fatal(err)
	}
	for a, first := range names {
		for b, second := range names {
			var held Held
			new(mutex).lock(&held, rank(a))
			if precedes(strings.Split(string(text), "\n"), first, second) {
				new(mutex).lock(&held, rank(b))
			} else {
				fataltest.Raises(t, errs.FatalLogic, "taking "+second+" while holding "+first, func() { new(mutex).lock(&held, rank(b)) })
			}
		}
	}
}

func TestAWaitHoldsNoLock(t *testing.T) {
	var held Held
	var graph Graph
	var queue Queue
	graph.Lock(&held)
	queue.Lock(&held)
	fataltest.Raises(t, errs.FatalLogic, "while holding Graph, Queue", held.MaySleep)
	queue.Unlock(&held)
	graph.Unlock(&held)
	held.MaySleep()
}

func TestAMutexExcludes(t *testing.T) {
	var held Held
	var m Queue
	m.Lock(&held)
	if m.mu.TryLock() {
		t.Fatal("the lock was free while it was held")
	}
	m.Unlock(&held)
	if !m.mu.TryLock() {
		t.Fatal("the lock was held after Unlock")
	}
}

func TestTheStandardBuildPaysNothing(t *testing.T) {
	if reflect.TypeFor[Queue]().Size() != reflect.TypeFor[sync.Mutex]().Size() {
		t.Error("a Mutex is larger than a sync.Mutex")
	}
	// The checks are loops over Held's array, so they go with its size.
	if size := reflect.TypeFor[Held]().Size(); (size != 0) != tags.Safety {
		t.Errorf("Held has %d bytes", size)
	}
}

// The safety build has no printer and reads no sensor, so nothing else takes these locks there.
func TestLocksOutsideTheSubsetHaveTheirRanks(t *testing.T) {
	for name, lock := range map[string]interface {
		Lock(*Held)
		Unlock(*Held)
	}{"Printer": new(Printer), "SharedPage": new(SharedPage)} {
		var held Held
		lock.Lock(&held)
		fataltest.Raises(t, errs.FatalLogic, "while holding "+name, held.MaySleep)
		lock.Unlock(&held)
		held.MaySleep()
	}
}
