// Package schema is what instrumented code calls in place of its operators. Each
// function is given a mutant's number, and acts as the original operator unless
// the environment has chosen that mutant. Nothing here allocates after the start.
package schema

import (
	"cmp"
	"strconv"
	"syscall"
)

const (
	// ChosenVariable holds the number of the one mutant that is on. They start at 1.
	ChosenVariable = "MUTATE_CHOSEN"
	// MarksVariable names a file of zeros, in which a run with no mutant sets the
	// bytes at Reached and Differs. It is mapped, so a test's children share it.
	MarksVariable = "MUTATE_MARKS"
)

// Reached is the offset of the mark that a mutant's expression was evaluated.
func Reached(mutant int) int { return 2 * mutant }

// Differs is the offset of the mark that it might have had another value.
func Differs(mutant int) int { return 2*mutant + 1 }

var (
	chosen int
	marks  []byte
)

func init() {
	number, _ := syscall.Getenv(ChosenVariable)
	chosen, _ = strconv.Atoi(number)
	if path, ok := syscall.Getenv(MarksVariable); ok {
		var status syscall.Stat_t
		fd, err := syscall.Open(path, syscall.O_RDWR, 0)
		if err == nil {
			err = syscall.Fstat(fd, &status)
		}
		if err == nil {
			marks, err = syscall.Mmap(fd, 0, int(status.Size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
		}
		if err != nil {
			panic(path + ": " + err.Error())
		}
		_ = syscall.Close(fd) // Tests count descriptors.
	}
}

// on reports whether the mutant is the chosen one, and keeps the marks.
func on(mutant int, differs bool) bool {
	if marks != nil {
		offset := Reached(mutant)
		if differs {
			offset = Differs(mutant)
		}
		if marks[offset] == 0 {
			marks[offset] = 1
		}
	}
	return mutant == chosen
}

func pick[T comparable](mutant int, original, mutated T) T {
	if on(mutant, original != mutated) {
		return mutated
	}
	return original
}

// compare chooses among a comparison, its negation, and the next mutant, which moves its boundary.
func compare(mutant int, original, negated, moved bool) bool {
	if on(mutant, original != negated) {
		return negated
	}
	return pick(mutant+1, original, moved)
}

// Less is a < b.
func Less[T cmp.Ordered](mutant int, a, b T) bool { return compare(mutant, a < b, a >= b, a <= b) }

// AtMost is a <= b.
func AtMost[T cmp.Ordered](mutant int, a, b T) bool { return compare(mutant, a <= b, a > b, a < b) }

// Greater is a > b.
func Greater[T cmp.Ordered](mutant int, a, b T) bool { return compare(mutant, a > b, a <= b, a >= b) }

// AtLeast is a >= b.
func AtLeast[T cmp.Ordered](mutant int, a, b T) bool { return compare(mutant, a >= b, a < b, a > b) }

// Equality takes the result of == or !=.
func Equality(mutant int, result bool) bool { return result != on(mutant, true) }

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

type number interface {
	integer | ~float32 | ~float64 | ~complex64 | ~complex128
}

// Add is a + b.
func Add[T number](mutant int, a, b T) T { return pick(mutant, a+b, a-b) }

// Subtract is a - b.
func Subtract[T number](mutant int, a, b T) T { return pick(mutant, a-b, a+b) }

// Multiply is a * b.
func Multiply[T number](mutant int, a, b T) T {
	if on(mutant, b == 0 || a*b != a/b) {
		return a / b
	}
	return a * b
}

// Divide is a / b.
func Divide[T number](mutant int, a, b T) T {
	if on(mutant, b == 0 || a*b != a/b) {
		return a * b
	}
	return a / b
}

// Remainder is a % b.
func Remainder[T integer](mutant int, a, b T) T {
	if on(mutant, b == 0 || a*b != a%b) {
		return a * b
	}
	return a % b
}

// Sign takes the operand of +=, -= or a minus sign, and its mutant negates that.
func Sign[T number](mutant int, a T) T { return pick(mutant, a, -a) }

// Operand takes an operand of && or ||. By De Morgan's laws, to negate both
// operands and the Result is to exchange these operators, short circuit and all.
// The exchange can change the result only if the operand has the value telling.
func Operand(mutant int, telling, value bool) bool { return value != on(mutant, value == telling) }

// Result takes the result of && or ||.
func Result(mutant int, value bool) bool { return value != (mutant == chosen) }
