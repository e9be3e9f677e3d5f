//go:build !amd64 && !arm64

package vec

const accelerated = false

func runVector(*Machine, *Op) int { panic("vec: no vector code for this architecture") }

func followVector(_, _, _ *Row, _, _ uint32) uint32 {
	panic("vec: no vector code for this architecture")
}

func fillVector(*Row, uint32) { panic("vec: no vector code for this architecture") }

func lanesVector(*Row) uint32 { panic("vec: no vector code for this architecture") }

func highestVector(*Row, uint32) uint32 { panic("vec: no vector code for this architecture") }

func prefetch(_, _ uintptr) {}
