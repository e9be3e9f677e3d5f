// Package quarantine keeps the addresses of closed GPU memory out of use, so
// that a stale slice faults and never reaches a later buffer.
//
// Go cannot take a slice back from the application. If its pages were simply
// unmapped, the kernel would give the same addresses to the next mapping, and a
// write through the old slice would corrupt the new buffer in silence. So
// [Revoke] puts inaccessible memory in their place. That memory has no pages
// behind it and costs only address space. The quarantine belongs to the
// process, because a slice can outlive the Lib and the board that it came from.
//
// Ranges that touch are merged, here and in the kernel, which keeps the process
// far from its limit on mappings (vm.max_map_count, 65,530 by default). Where a
// merged range comes to cover all that a page table maps, that part is mapped
// afresh, so that the kernel frees the table.
//
// The quarantine is bounded by [MaxBytes] and [MaxRanges]. Past a bound it
// unmaps the range that has gone longest without growing, and those addresses
// can then be used again. Its records are in one fixed table, so it never
// allocates.
package quarantine

import (
	"cmp"
	"math/bits"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/lists"
)

const (
	// MaxBytes is the most address space that the quarantine keeps: 16 TiB, or
	// two million 1080p RGBA frames. It keeps less if that would be more than
	// one part in [AddressSpaceShare] of the process's address space or of its
	// RLIMIT_AS.
	MaxBytes = 16 << 40

	// AddressSpaceShare leaves most of a small address space to the program. A
	// kernel with 39-bit addresses has 512 GiB, of which 64 GiB are kept.
	AddressSpaceShare = 8

	// MaxRanges is the most separate ranges that the quarantine keeps. Each can
	// split a live mapping in two, so together they can cost half of the
	// default vm.max_map_count.
	MaxRanges = 16384

	// mergeShare stops a range from growing past this part of the byte bound.
	// Ranges are released whole, and a single huge one would take the newest
	// addresses with it.
	mergeShare = 16
)

// A span is the quarantined addresses from start up to end.
type span struct {
	start, end uintptr
	grown      uint64 // the number of the last revocation that added to it
}

func (s span) size() uintptr { return s.end - s.start }

// A table is a set of quarantined ranges.
type table struct {
	spans       []span // sorted by address, with room for one more than the bound
	bytes       uintptr
	revocations uint64
}

// process is the quarantine. Its mutex is a leaf, and is held across the system
// calls so that no range is mapped over while it is being released.
var process struct {
	sync.Mutex
	table
	storage      [MaxRanges + 1]span
	addressSpace uintptr
	limit        unix.Rlimit // room for the answer, which would be allocated on arm64
}

// Revoke makes pages inaccessible, lets go of the memory behind them, and keeps
// their addresses. They must be part of a mapping that the caller owns, and
// start at a page boundary; a last partial page counts as a whole one. The
// caller must never revoke or unmap them again.
//
// The error is a bare syscall.Errno, and the pages are then as they were. It is
// EINVAL if they are empty, not aligned or already in quarantine.
func Revoke(pages []byte) error {
	process.Lock()
	defer process.Unlock()
	if process.spans == nil {
		process.spans = process.storage[:0]
		process.addressSpace = measureAddressSpace()
	}
	return process.revoke(pages, byteBound(process.addressSpace))
}

// byteBound reads RLIMIT_AS each time, since a program may lower it. The caller holds the mutex.
func byteBound(addressSpace uintptr) uintptr {
	//nvrm:defensive Reading this limit fails only under a filter of system calls that forbids it.
	if unix.Getrlimit(unix.RLIMIT_AS, &process.limit) == nil {
		addressSpace = min(addressSpace, uintptr(process.limit.Cur))
	}
	return min(MaxBytes, addressSpace/AddressSpaceShare)
}

// measureAddressSpace asks for one page at a high address. A kernel with a
// smaller address space ignores the hint and picks a place near its own top.
func measureAddressSpace() uintptr {
	const (
		hint     = MaxBytes * AddressSpaceShare / 2
		smallest = 1 << 39 // of any 64-bit Linux that runs these boards
	)
	page := uintptr(os.Getpagesize())
	address, err := reserve(hint, page, 0)
	//nvrm:defensive Mapping one inaccessible page fails only in a process that has no address space left.
	if err != nil {
		return smallest
	}
	release(address, page)
	return 1 << bits.Len64(uint64(address))
}

func (t *table) revoke(pages []byte, maxBytes uintptr) error {
	pageMask := uintptr(os.Getpagesize() - 1)
	start := addressOf(pages)
	if len(pages) == 0 || start&pageMask != 0 {
		return unix.EINVAL
	}
	added := span{start: start, end: (start + uintptr(len(pages)) + pageMask) &^ pageMask}

	// The merged range will replace spans[first:last].
	first, _ := slices.BinarySearchFunc(t.spans, start, func(s span, start uintptr) int {
		return cmp.Compare(s.start, start)
	})
	last := first
	hasBelow, hasAbove := first > 0, last < len(t.spans)
	if hasBelow && t.spans[first-1].end > added.start || hasAbove && t.spans[last].start < added.end {
		return unix.EINVAL
	}
	merged, largest := added, maxBytes/mergeShare
	if hasBelow && t.spans[first-1].end == merged.start && t.spans[first-1].size()+merged.size() <= largest {
		first--
		merged.start = t.spans[first].start
	}
	if hasAbove && t.spans[last].start == merged.end && t.spans[last].size()+merged.size() <= largest {
		merged.end = t.spans[last].end
		last++
	}

	replaced := withWholeTables(added, merged)
	if _, err := reserve(replaced.start, replaced.size(), unix.MAP_FIXED); err != nil {
		return err
	}
	t.revocations++
	merged.grown = t.revocations
	t.spans = lists.Insert(slices.Delete(t.spans, first, last), first, merged)
	t.bytes += added.size()

	// The newest range always stays, even if it is over the bound by itself.
	for len(t.spans) == cap(t.spans) || t.bytes > maxBytes && len(t.spans) > 1 {
		t.releaseOldest()
	}
	return nil
}

// withWholeTables widens added to every page table, at any level, that it touches
// and that lies wholly inside merged. Mapping over all of merged would free the
// same tables, but under an emulator it takes time in proportion to its size.
func withWholeTables(added, merged span) span {
	const entryBytes = 8
	page := uintptr(os.Getpagesize())
	entries := page / entryBytes
	wide := added
	for reach := page * entries; reach <= merged.size(); reach *= entries {
		for _, address := range [...]uintptr{added.start, added.end - 1} {
			start := address &^ (reach - 1)
			if merged.start <= start && start+reach <= merged.end {
				wide.start, wide.end = min(wide.start, start), max(wide.end, start+reach)
			}
		}
	}
	return wide
}

func (t *table) releaseOldest() {
	oldest := 0
	for i, s := range t.spans {
		if s.grown < t.spans[oldest].grown {
			oldest = i
		}
	}
	s := t.spans[oldest]
	release(s.start, s.size())
	t.spans = slices.Delete(t.spans, oldest, oldest+1)
	t.bytes -= s.size()
}
