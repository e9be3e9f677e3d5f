package main

import (
	"errors"
	"image"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// discs draws bright discs on a ground that gets lighter to the right.
func discs(width, height int, coins ...coin) *image.Gray {
	scene := image.NewGray(image.Rect(0, 0, width, height))
	for i := range scene.Pix {
		scene.Pix[i] = uint8(30 + 60*(i%width)/width)
		for _, c := range coins {
			if math.Hypot(float64(i%width-c.centre.X), float64(i/width-c.centre.Y)) < float64(c.radius) {
				scene.Pix[i] = 170
			}
		}
	}
	return scene
}

// Each camera has a frame so dark that nothing would be found without its gain.
func TestEachCameraFindsItsDiscs(t *testing.T) {
	small, middle, large := coin{image.Pt(27, 30), 17}, coin{image.Pt(105, 41), 23}, coin{image.Pt(175, 36), 30}
	shifted := func(c coin) coin { return coin{c.centre.Sub(image.Pt(70, 0)), c.radius} }
	want := [cameras][]coin{{small, middle}, {shifted(middle), shifted(large)}}
	near := func(a, b coin) bool {
		return max(a.radius-b.radius, b.radius-a.radius) <= 1 && a.centre.Sub(b.centre).In(image.Rect(-2, -2, 3, 3))
	}
	for _, model := range []sim.Model{sim.AGXOrin, sim.AGXXavier, sim.AGXThor} {
		backend := sim.ForTest(t, &sim.Attr{Model: model}).Backend()
		rig, err := openRig(backend, discs(210, 73, small, middle, large))
		if err != nil {
			t.Fatal(err)
		}
		p, err := openPipeline(backend, rig.format, rig.fds, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		for _, n := range []int{0, 5} {
			got, err := p.process(t.Context(), rig.capture(n))
			for side := range got {
				slices.SortFunc(got[side], func(a, b coin) int { return a.centre.X - b.centre.X })
				if err != nil || !slices.EqualFunc(got[side], want[side], near) {
					t.Errorf("%v, frame %d, camera %d: got %v, %v; want %v", model, n, side, got[side], err, want[side])
				}
			}
		}
		if err := errors.Join(p.close(), rig.close()); err != nil {
			t.Error(err)
		}
	}
}

// Each camera sees four columns of the picture's four rows of coins.
func TestTheCoinsAreFoundAfterAFault(t *testing.T) {
	scene, err := readScene("")
	if err != nil {
		t.Fatal(err)
	}
	board := sim.ForTest(t, nil)
	board.Inject(sim.Fault{Kind: sim.MMUFault, Kernel: "shrink"})
	var progress strings.Builder
	_, err = film(board.Backend(), scene, options{frames: 2, deadline: time.Hour, beforeFrame: func(int) {}}, &progress)
	if err != nil || !strings.Contains(progress.String(), "frame 1/2: dropped") || !strings.Contains(progress.String(), "frame 2/2: left 16 coins, right 16 coins") {
		t.Errorf("%v\n%s", err, &progress)
	}
}

func TestAHangCostsOneFrame(t *testing.T) {
	board := sim.ForTest(t, nil)
	var progress strings.Builder
	// Under load a sound frame may miss so short a deadline too, so there are several.
	o := options{frames: 10, deadline: 300 * time.Millisecond, beforeFrame: hangAt(board, 1)}
	if _, err := film(board.Backend(), discs(8, 8), o, &progress); err != nil || !strings.Contains(progress.String(), "frame 1/10: dropped") {
		t.Errorf("%v\n%s", err, &progress)
	}
	o.frames, o.deadline = 1, time.Millisecond
	if _, err := film(board.Backend(), discs(8, 8), o, io.Discard); err == nil || !strings.Contains(err.Error(), "every frame was dropped") {
		t.Errorf("got %v", err)
	}
}

func TestADeadlineMayBeLongerThanTheDefaultTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := sim.ForTest(t, nil)
		board.Inject(sim.Fault{Kind: sim.Delay, Kernel: "shrink", Delay: time.Minute})
		o := options{frames: 1, deadline: 2 * time.Minute, beforeFrame: func(int) {}}
		if _, err := film(board.Backend(), discs(8, 8), o, io.Discard); err != nil {
			t.Error(err)
		}
	})
}

func TestPictureFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.png")
	if err := writePNG(path, discs(30, 20)); err != nil {
		t.Fatal(err)
	}
	if picture, err := readScene(path); err != nil || picture.At(3, 3) != discs(30, 20).At(3, 3) {
		t.Errorf("got %v", err)
	}
	for _, c := range []struct {
		size int64
		want string
	}{{60, "damaged"}, {0, "PNG or JPEG"}} {
		err := errors.Join(os.Truncate(path, c.size), run(path, path+".out", options{}, 0))
		if _, missing := os.Stat(path + ".out"); err == nil || !strings.Contains(err.Error(), c.want) || missing == nil {
			t.Errorf("got %v, want %q and no output", err, c.want)
		}
	}
}
