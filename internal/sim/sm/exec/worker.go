package exec

import (
	"fmt"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

const (
	maxThreads    = 1024
	maxWarps      = maxThreads / warpSize
	maxDepth      = 64
	maxLocalBytes = 512<<10 + 1<<10 // a thread's stack, and what the driver keeps above it
)

// Worker runs one block at a time. The zero value is ready. It is for one goroutine at a time, and it keeps its storage
// from launch to launch, so that it allocates nothing once it has run a kernel.
//
// As on the hardware, a block finds in its registers and its shared and local memory what earlier blocks left there,
// though never blocks of another address space. The first block finds junk, and with a Checker every block does.
type Worker struct {
	// Counts, if not nil, gains one under an instruction's mnemonic each time that a warp executes it. Stop
	// brings it up to date.
	Counts map[string]uint64
	// History, if not nil, lets the checks find races in global memory. Set it before Bind, to that of the launch.
	History *History
	// Defects, if not nil, is the stuck bits of the GPU. Set it before Bind.
	Defects *Defects
	// SM is the number of the SM that runs the block. Set it before Start.
	SM int

	executed  uint64 // warp instructions, ever
	fenceWord uint32 // gives the host's fences something to act on

	// Of the launch.
	launch        *sm.Launch
	version       int           // of arch
	arch          *architecture // kept from launch to launch
	cache         *CodeCache    // also stands for the address space whose data the storage holds
	shape         sm.Dim        // of the block for which the frames hold thread numbers
	frames        []vec.Row
	shared, local []byte
	regions       regions
	programs      []loaded
	textures      textureUnit
	checks

	// Of the block.
	block           sm.Dim
	warps           []warp
	alive, runnable uint32 // a bit for each warp
	order           [maxWarps]uint8
	place           int // in order, of the warp whose turn is next
	random          uint64
	barriers        [maxBarriers]barrier
	barriersInUse   uint32
	fault           *sm.Fault
	sleeping        bool

	// Of the running path.
	warp         *warp
	code         *loaded
	machine      vec.Machine
	first, index int  // instructions of code: where the path started, and where it is
	turn         int  // instructions left
	left         bool // the latest step did not simply go on to the next instruction

	request sm.Request // for the Observer
}

// Bind makes launch the worker's, and abandons any block in progress. The cache must be that of the launch's address
// space. Bind fails if the launch is outside the hardware's limits or its code is not mapped.
func (w *Worker) Bind(launch *sm.Launch, cache *CodeCache) *sm.Fault {
	w.Stop()
	if err := w.accept(launch); err != nil {
		return &sm.Fault{Kind: kindOfError(err, sm.BadLaunch), Detail: err.Error()}
	}
	if w.cache != cache {
		w.cache = cache
		w.wipe()
	}
	w.launch = launch
	w.regions.reset(launch.Memory)
	w.textures.reset(launch)
	w.layOut()
	w.onBind()
	if !w.enter(launch.Program) {
		fault := w.fault
		w.Stop()
		return fault
	}
	return nil
}

// accept finds the launch's architecture, and checks the launch against its limits.
func (w *Worker) accept(launch *sm.Launch) error {
	if w.arch == nil || w.version != launch.Version || w.arch.probed != (launch.Observer != nil) || w.arch.defects != w.Defects {
		arch, err := architectureOf(launch.Version)
		if err != nil {
			return err
		}
		if launch.Observer != nil {
			arch = probedArchitectures[arch]
		}
		w.arch, w.version = w.Defects.applyTo(arch), launch.Version
	}
	limits := [...]struct {
		name               string
		value, least, most int
	}{
		{"block width", int(launch.Block.X), 1, maxThreads},
		{"block height", int(launch.Block.Y), 1, maxThreads},
		{"block depth", int(launch.Block.Z), 1, maxDepth},
		{"thread count", launch.Threads(), 1, maxThreads},
		{"register count", launch.Registers, 0, maxRegisters},
		{"barrier count", launch.Barriers, 0, maxBarriers},
		{"shared size", launch.SharedBytes, 0, w.arch.maxSharedBytes},
		{"local size", launch.LocalBytes, 0, maxLocalBytes},
		{"local size modulo 16", launch.LocalBytes % 16, 0, 0},
	}
	for i := range limits {
		if limit := &limits[i]; limit.value < limit.least || limit.value > limit.most {
			return fmt.Errorf("%s is %d, not %d to %d", limit.name, limit.value, limit.least, limit.most)
		}
	}
	return nil
}

// wipe clears what the blocks of another address space have left.
func (w *Worker) wipe() {
	clear(w.frames[:cap(w.frames)])
	fill(w.shared[:cap(w.shared)], junkByte)
	fill(w.local[:cap(w.local)], junkByte)
	w.shape = sm.Dim{}
}

// layOut finds room for a block's registers and memory.
func (w *Worker) layOut() {
	launch := w.launch
	// The capacity keeps the allocator from giving small sizes less alignment than atomics need.
	w.shared = resizedJunk(w.shared, max(launch.SharedBytes, 16))[:launch.SharedBytes]
	w.local = resizedJunk(w.local, launch.LocalBytes*launch.Threads())

	rows := (int(registerRows/vec.Next) + launch.Registers) | 1 // an odd stride spreads the warps over the host's cache
	if w.shape == launch.Block && len(w.warps[0].frame) >= rows {
		return
	}
	count := (launch.Threads() + warpSize - 1) / warpSize
	w.shape, w.frames, w.warps = launch.Block, resized(w.frames, count*rows), resized(w.warps, count)
	var thread sm.Dim
	for i := range w.warps {
		thread = w.warps[i].setUp(i, w.frames[i*rows:][:rows], thread, launch.Block)
	}
}

// Start begins a block of the bound launch.
func (w *Worker) Start(block sm.Dim) {
	w.block, w.fault, w.place, w.barriersInUse = block, nil, 0, 0
	for i := range w.programs {
		w.programs[i].setBlock(block, w.SM)
	}
	warps, entry := w.warps, w.launch.Program
	for i := range warps {
		warps[i].start(allLanes, entry)
		w.order[i%maxWarps] = uint8(i)
	}
	missing := uint(-w.launch.Threads()) % warpSize // the last warp may not be full
	warps[len(warps)-1].start(allLanes>>missing, entry)
	w.alive = allLanes >> (maxWarps - len(w.warps))
	w.runnable = w.alive

	// The order of the warps depends on the seed and the block alone, whichever worker runs it and whenever.
	position := uint64(block.Z)<<48 | uint64(block.Y)<<32 | uint64(block.X)
	w.random = w.launch.Seed ^ position*0xd1342543de82ef95
	w.shuffleWarps()
	w.onBlockStart()
}

// Stop abandons any block in progress and lets go of the launch and its memory.
func (w *Worker) Stop() {
	w.addCounts()
	w.launch, w.checker = nil, nil
	w.regions.reset(nil)
	w.ForgetRegions()
	w.code, w.programs = nil, w.programs[:0]
	w.alive, w.fault = 0, nil
}

// ForgetRegions drops the translations that the worker has kept. Call it between two Runs if a mapping has gone.
func (w *Worker) ForgetRegions() {
	w.regions.reset(w.regions.memory)
	w.textures.reset(w.launch)
	for i := range w.programs {
		clear(w.programs[i].open)
		clear(w.programs[i].spans)
	}
}

// Executed returns the number of warp instructions that the worker has run since it was made.
func (w *Worker) Executed() uint64 { return w.executed }
