// Camera finds the coins that two cameras see. Each frame arrives in a dma-buf, and one
// graph works on both at once, with a branch for each camera. A branch corrects the
// frame's exposure, matches rings of 16 sizes on the tensor cores, and picks the best.
//
//	camera [flags] [PICTURE [OUT.png]]
//
// The cameras look at overlapping parts of PICTURE, a PNG or JPEG, and find bright discs
// with a radius of 16 to 31 pixels. What they found last is drawn in camera.png, unless
// it is given another name. A frame that misses its deadline is dropped, and the GPU
// recovers; on the simulated board, -hang shows that.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"io"
	"log"
	"os"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

type options struct {
	frames   int
	deadline time.Duration

	beforeFrame func(n int)
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("camera: ")
	o := options{beforeFrame: func(int) {}}
	flag.IntVar(&o.frames, "frames", 4, "how many frames to take")
	flag.DurationVar(&o.deadline, "deadline", 10*time.Second, "the time that a frame may take")
	hang := flag.Int("hang", 0, "make the simulated GPU hang in this `frame`")
	flag.Parse()
	if flag.NArg() > 2 || o.frames < 1 || o.deadline <= 0 || *hang < 0 {
		log.Print("usage: camera [flags] [PICTURE [OUT.png]], with each number above zero")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if err := run(flag.Arg(0), cmp.Or(flag.Arg(1), "camera.png"), o, *hang); err != nil {
		log.Fatal(err)
	}
}

func run(input, output string, o options, hang int) error {
	scene, err := readScene(input)
	if err != nil {
		return err
	}
	result, err := film(nvrmgpu.Backend{}, scene, o, os.Stdout)
	// A card in a PC cannot make the dma-bufs of the stand-in cameras.
	if errors.Is(err, nvrmgpu.ErrDeviceNotFound) || errors.Is(err, nvrmgpu.ErrNotSupported) {
		log.Print("no GPU found that can share frames; running on the simulated board")
		var board *sim.Board
		if board, err = sim.New(nil); err == nil {
			o.beforeFrame = hangAt(board, hang)
			result, err = film(board.Backend(), scene, o, os.Stdout)
			err = errors.Join(err, board.Close())
		}
	}
	if err != nil {
		return err
	}
	if err := writePNG(output, result); err != nil {
		return err
	}
	fmt.Printf("wrote %s, %d x %d\n", output, result.Rect.Dx(), result.Rect.Dy())
	return nil
}

func hangAt(board *sim.Board, frame int) func(int) {
	return func(n int) {
		if n == frame {
			board.Inject(sim.Fault{Kind: sim.Hang, Kernel: "match_rings"})
		}
	}
}

// film runs the pipeline over every frame, and draws the last good result.
func film(backend nvrmgpu.Backend, scene *image.Gray, o options, progress io.Writer) (result *image.RGBA, err error) {
	rig, err := openRig(backend, scene)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rig.close()) }()
	p, err := openPipeline(backend, rig.format, rig.fds, o.deadline)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.close()) }()

	for n := 1; n <= o.frames; n++ {
		o.beforeFrame(n)
		frames := rig.capture(n)
		ctx, cancel := context.WithTimeout(context.Background(), o.deadline)
		coins, err := p.process(ctx, frames)
		cancel()

		status := fmt.Sprintf("left %d coins, right %d coins", len(coins[left]), len(coins[right]))
		if err == nil {
			result = drawCoins(rig.views, coins)
		} else {
			status = fmt.Sprintf("dropped, and the GPU reset: %v", err)
			// The buffers, the kernels and the graph all survive.
			if err := p.gpu.Recover(err); err != nil {
				return nil, err
			}
		}
		if _, err := fmt.Fprintf(progress, "frame %d/%d: %s\n", n, o.frames, status); err != nil {
			return nil, err
		}
	}
	if result == nil {
		return nil, fmt.Errorf("every frame was dropped; try a -deadline longer than %v", o.deadline)
	}
	return result, nil
}
