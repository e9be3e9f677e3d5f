package graph

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/entry"
)

// Graphs are tested through package compute. No call there can be stopped between a
// launch's stamp and its word to the event.
func TestAnEventKeepsItsLatestRecordWhicheverItHearsOfLast(t *testing.T) {
	for _, stamps := range [][]uint64{{1, 2}, {2, 1}} {
		var e Event
		var call entry.Call
		for _, stamp := range stamps {
			e.update(&call, eventRecord{stamp: stamp})
		}
		if got := e.latest(&call).stamp; got != 2 {
			t.Errorf("after the records %v the event speaks of record %d", stamps, got)
		}
	}
}

func TestAnEventFollowsOnlyItsFirstGraphs(t *testing.T) {
	var e Event
	var call entry.Call
	for i := range maxFollowed + 2 {
		if follows := e.follow(&call, new(Graph)); follows != (i < maxFollowed) {
			t.Errorf("that it follows graph %d is %v", i, follows)
		}
	}
}
