// Package exec runs machine code as a streaming multiprocessor (SM) would. It takes typed instructions from package
// sass, and so knows no bit position. Package sm has the types that it shares with the rest of the simulator.
//
// # Blocks and warps
//
// A Worker runs one block of a grid at a time. The block's threads form warps of 32, and a thread's place in its warp
// is its lane. An instruction acts on all the lanes of a warp at once, so a register is a row of 32 words, and a set of
// lanes is a mask of 32 bits. All of a warp's rows make its frame (frame.go). The warps take turns. A turn ends when
// the warp waits at a barrier, or at its first branch after about a thousand instructions.
//
// The package starts no goroutine and reads no clock. Its caller decides which blocks run, where, and for how long:
//
//	w.Bind(launch, cache)
//	for each block {
//		w.Start(block)
//		for {
//			done, fault := w.Run(budget) // between two calls the caller may yield, switch workers or give up
//			...
//		}
//	}
//	w.Stop()
//
// All of a block's state is in its Worker. So blocks that wait for each other, and must be resident together, need a
// Worker each, and any number of goroutines can run those in turn.
//
// # Divergence
//
// When a branch divides a warp, its lanes form paths. One path runs, and the others are parked with the address at
// which they go on and the thing that they wait for (warp.go). The compiler marks where paths should meet again with
// BSSY and BSYNC. As on the hardware that is only an optimisation: if a path spins on a lock that a parked one holds,
// the parked one gets to run.
//
// # Lowering
//
// Nothing is decoded while a kernel runs. On its first launch a function is lowered to a program (program.go), which a
// CodeCache keeps. Each instruction becomes
//
//   - a few operations of package vec, each of which computes one row from others, and
//   - at most one step, which is a Go function, for what those operations cannot do.
//
// The table in instructions.go gives the function that lowers each mnemonic. Such a function runs once, at lowering. It
// handles references to rows, never values, and only its step sees a Worker. It reads its sources and computes new
// temporary rows. The builder assigns those to registers at the end of the instruction, and only in the lanes that are
// active and pass the guard, so a lowering need not think about either. It also folds constants, which makes the
// general form of an instruction cost nothing where most of its operands are RZ or PT.
//
// # Vector code
//
// Package vec runs the operations of one instruction after another in AVX2 or NEON code, and returns to Go only for a
// step. Loads and stores stay in that code too, as long as their addresses lie in the window of memory that the
// instruction used last. When one strays, the Worker translates the address and moves the window (access.go). What no
// window can serve, such as an access that faults, is done lane by lane.
//
// A step that only serves the checks has a guard which holds only with a Checker, so other launches do not stop for it.
//
// # Checks
//
// With a Checker in the launch, the Worker also looks for mistakes that the hardware lets pass. Execution tells the
// checks what happens through the hooks in check.go, whose names start with "on", and knows nothing else of them. To
// make every access reach its hook, a window then closes again after each use. A new check is a file named check_*.go
// that those hooks call. Checks never change what a correct kernel computes.
//
// One check needs more than hooks. A warp that reads junk, such as memory that nothing wrote, is run by check_twin.go
// beside a twin that has read other junk, to see whether the value matters.
//
// docs/simulator.md has the recipe for adding an instruction.
package exec

//go:generate go test -run TestInstructions -update
