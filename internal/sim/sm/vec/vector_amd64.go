package vec

import "golang.org/x/sys/cpu"

var accelerated = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// runVector executes operations from op on, and returns how many it finished.
//
//go:noescape
func runVector(m *Machine, op *Op) int

//go:noescape
func followVector(low, high, steps *Row, start, upper uint32) uint32

//go:noescape
func fillVector(r *Row, v uint32)

//go:noescape
func lanesVector(r *Row) uint32

//go:noescape
func highestVector(r *Row, offset uint32) uint32

func prefetch(address, size uintptr)
