//go:build linux

package qnx

import (
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

func TestASleeperTakesOverItsOwnWatchAndSparesOthers(t *testing.T) {
	var ws watches
	now := time.Now()
	take := func(object, number uint64) (*waiter, uint32) {
		asked := wire.Watch{Object: object, Number: number}
		w := ws.take(me, &asked, now)
		return w, asked.Token
	}
	armed, _ := take(1, 1)
	idle, token := take(2, 1)
	last, _ := take(3, 1)
	ws.disarm(me, token, true) // Its pulse comes as its time runs out.
	for _, w := range []*waiter{armed, idle, last} {
		ws.giveBack(me, w)
	}
	if w, token := take(1, 2); w != idle || token == 0 || len(w.pulsed) != 0 {
		t.Error("a new watch displaced one that is armed, has no token, or starts awake")
	}
	if w, token := take(1, 1); w != armed || token != 0 {
		t.Error("a watch that is still armed is sent again")
	}
	ws.giveBack(me, armed)
	if ws.disarm(me, armed.armed.Token, true); len(armed.pulsed) != 0 {
		t.Error("a pulse waits for a sleeper that has left")
	}
	ws.giveBack(me, idle)
	now = now.Add(pulseLost)
	if _, token := take(3, 1); token == 0 {
		t.Error("a watch whose pulse was lost is not sent again")
	}
}

func TestTheEndOfTheConnectionWakesASleeper(t *testing.T) {
	_, c := startScripted(t).open(t)
	s := c.session
	// With its watch armed already, the sleep makes no request that could fail first.
	s.watches.giveBack(me, s.watches.take(me, &wire.Watch{Object: c.id, Number: 1}, time.Now().Add(time.Hour)))
	s.conn.Break()
	wantError(t, "Sleep", c.Sleep(me, 1, time.Hour), errs.Resource, syscall.ESRCH)
}
