// Package sample has the forms of expression that instrumenting could get wrong.
package sample

import (
	"io/fs"
	"os"
	"time"
	"unsafe"
)

const limit = 2*5 + 1

type answer bool

func Over(n int) bool { return n > limit }

// Sum's last turn would add nothing.
func Sum(n int) (sum int) {
	for i := n; i > 0; i-- {
		sum += i
	}
	return sum
}

func Untested(n int) int { return n * 3 }

func Positive(p *int) bool {
	return p != nil &&
		*p >= 1
}

// Either's mutant differs from it, in the test, only in whether it calls second.
func Either(first bool, second func() bool) bool { return first || second() }

func Count(counts map[string]uint8, key func() string) { counts[key()]++ }

func Mask(bits uint) uint64 { return 1<<bits - 1 }

func Back(d time.Duration) time.Duration { return -d % time.Second }

func Half[T ~int | ~float64](n T) T { return n / 2 }

// Shadow's operand has a type that has no name inside it.
func Shadow(fs fs.FileMode) os.FileMode {
	fs++
	return fs + 2
}

func Unchanged(a, b string, data []byte, n int) (string, bool, answer, int, unsafe.Pointer) {
	return a + b, string(data) < a, n == 0, n * 0, unsafe.Pointer(uintptr(unsafe.Pointer(&data[0])) + 1)
}
