//go:build !nosim

package target

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/resmgrtest"
)

// Rig is a simulated board of the test's own, and the way to it.
type Rig struct {
	Backend nvrmgpu.Backend
	Board   *sim.Board
	// Server is nil unless the backend is a resource manager.
	Server *resmgrtest.Server
}

// New starts the chosen board, with checks on, until the test ends. adjust may
// change its attributes, or be nil.
func New(t testing.TB, adjust func(*sim.Attr)) Rig {
	t.Helper()
	attr, managed := Chosen(t)
	if adjust != nil {
		adjust(&attr)
	}
	if managed {
		server := resmgrtest.Start(t, &resmgrtest.Options{Board: attr})
		return Rig{Backend: server.Backend(), Board: server.Board, Server: server}
	}
	board := sim.ForTest(t, &attr)
	return Rig{Backend: board.Backend(), Board: board}
}

// Backend returns the backend for a test that needs nothing else of the board.
func Backend(t *testing.T) nvrmgpu.Backend { return New(t, nil).Backend }

// Chosen returns the board that NVRM_TEST_TARGET asks for, and whether it is
// behind a resource manager.
func Chosen(t testing.TB) (attr sim.Attr, managed bool) {
	t.Helper()
	attr, managed, err := parse()
	if err != nil {
		t.Fatal(err)
	}
	return attr, managed
}

func probe() (backend nvrmgpu.Backend, end func()) {
	attr, _, err := parse()
	board := testutil.Must(sim.New(testutil.Must(&attr, err)))
	return board.Backend(), func() { testutil.Must(0, board.Close()) }
}

func parse() (attr sim.Attr, managed bool, _ error) {
	managed = tags.QNX
	for word := range strings.SplitSeq(os.Getenv("NVRM_TEST_TARGET"), ",") {
		switch word {
		case "":
		case "r35", "r36", "r38", "r39", "r580", "r590", "r595":
			attr.Release, _ = strconv.Atoi(word[1:])
		case "seeded":
			attr.Seed = testutil.Seed()
		case "low-power":
			attr.LowPower = true
		case "kernel-submit":
			attr.NoUserModeSubmit = true
		case "linux", "resmgr":
			managed = word == "resmgr"
		default:
			for attr.Model = sim.AGXOrin; attr.Model.String() != word; attr.Model++ {
				if attr.Model == sim.H100 {
					return attr, false, fmt.Errorf("NVRM_TEST_TARGET has the unknown word %q", word)
				}
			}
		}
	}
	return attr, managed, nil
}
