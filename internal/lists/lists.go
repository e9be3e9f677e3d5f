// Package lists changes short slices of pointers.
//
// Package slices can do the same. But its functions take the type of the slice as a
// parameter, and so are compiled again for each kind of pointer, at 1 to 3 KiB of the
// user's firmware each time. All pointers share one copy of these.
package lists

// Remove takes every x out of list, in place, and returns the shorter list.
//
//go:noinline
func Remove[P any](list []P, x P) []P {
	kept := list[:0]
	for _, other := range list {
		if any(other) != any(x) { // The constraint comparable would give each pointer its own copy.
			kept = append(kept, other)
		}
	}
	clear(list[len(kept):])
	return kept
}

// Insert puts x at index i, and moves the rest up.
//
//go:noinline
func Insert[P any](list []P, i int, x P) []P {
	list = append(list, x)
	copy(list[i+1:], list[i:])
	list[i] = x
	return list
}

// Sort puts a list of any type in order, given how to compare its elements by index. It is a
// heapsort, and so is not stable.
func Sort[T any](list []T, less func(i, j int) bool) {
	heapsort(len(list), less, func(i, j int) { list[i], list[j] = list[j], list[i] })
}

func heapsort(n int, less func(i, j int) bool, swap func(i, j int)) {
	// The first n/2 rounds build the heap. Each later one moves its root behind it.
	for start := n / 2; n > 1; {
		if start > 0 {
			start--
		} else {
			n--
			swap(0, n)
		}
		for parent, child := start, 2*start+1; child < n; parent, child = child, 2*child+1 {
			if child+1 < n && less(child, child+1) {
				child++
			}
			if !less(parent, child) {
				break
			}
			swap(parent, child)
		}
	}
}
