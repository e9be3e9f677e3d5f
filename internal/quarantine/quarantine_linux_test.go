package quarantine

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

var page = os.Getpagesize()

type fataler interface{ Fatal(...any) }

func mapPages(t fataler, count int) []byte {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE
	start, err := unix.MmapPtr(-1, 0, nil, uintptr(count*page), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*byte)(start), count*page)
}

func pageOf(mapping []byte, i int) []byte { return mapping[i*page:][:page] }

// stateOf asks the kernel about a page: it is "live", "revoked" or "unmapped".
func stateOf(p []byte) (state string) {
	if unix.Msync(p, unix.MS_ASYNC) == unix.ENOMEM {
		return "unmapped"
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			state = "revoked"
		}
	}()
	p[0]++
	return "live"
}

func newTable(maxRanges int) *table { return &table{spans: make([]span, 0, maxRanges+1)} }

func TestRevokedAddressesFaultAndAreNotReused(t *testing.T) {
	seen := map[uintptr]bool{}
	for range 1000 {
		mapping := mapPages(t, 1)
		if seen[addressOf(mapping)] {
			t.Fatalf("address %#x was used twice", addressOf(mapping))
		}
		seen[addressOf(mapping)] = true
		if err := Revoke(mapping); err != nil || stateOf(mapping) != "revoked" {
			t.Fatalf("Revoke gave %v, and the page is %s", err, stateOf(mapping))
		}
	}
}

func TestBadRangesAreRefused(t *testing.T) {
	mapping := mapPages(t, 4)
	if err := Revoke(mapping[page : 2*page+1]); err != nil {
		t.Fatal(err)
	}
	for name, pages := range map[string][]byte{
		"empty": nil, "not aligned": mapping[1:page], "twice": pageOf(mapping, 1),
		"the rounded page": pageOf(mapping, 2), "running into it": mapping[:2*page],
	} {
		if err := Revoke(pages); err != unix.EINVAL {
			t.Errorf("%s: got %v, want EINVAL", name, err)
		}
	}
	for i, want := range []string{"live", "revoked", "revoked", "live"} {
		if got := stateOf(pageOf(mapping, i)); got != want {
			t.Errorf("page %d is %s, want %s", i, got, want)
		}
	}
}

func TestARangeThatTheKernelRefusesIsNotKept(t *testing.T) {
	const beyondEveryAddressSpace = 1 << 62
	q := newTable(1)
	err := q.revoke(unsafe.Slice((*byte)(pointerTo(beyondEveryAddressSpace)), page), MaxBytes)
	if err == nil || len(q.spans) != 0 || q.bytes != 0 {
		t.Errorf("got %v, and it keeps %d bytes in %d ranges", err, q.bytes, len(q.spans))
	}
}

func TestNeighboursMergeInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		order := rapid.Permutation([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}).Draw(t, "order")
		q, mapping := newTable(len(order)), mapPages(t, len(order))
		defer release(addressOf(mapping), uintptr(len(mapping)))
		picture := []byte(strings.Repeat(" ", len(order)))
		for _, revoked := range order {
			if err := q.revoke(pageOf(mapping, revoked), MaxBytes); err != nil {
				t.Fatal(err)
			}
			picture[revoked] = 'x'
			for i := range order {
				if state := stateOf(pageOf(mapping, i)); (state == "revoked") != (picture[i] == 'x') {
					t.Fatalf("page %d of %q is %s", i, picture, state)
				}
			}
			if len(q.spans) != len(strings.Fields(string(picture))) {
				t.Fatalf("%q is kept as %d ranges", picture, len(q.spans))
			}
		}
	})
}

func TestTheOldestRangeGoesFirst(t *testing.T) {
	for name, c := range map[string]struct {
		maxRanges, maxPages int
		revoke, released    []int
	}{
		"too many ranges":       {3, 64, []int{4, 0, 2, 6, 8}, []int{0, 4}},
		"growing makes it new":  {3, 64, []int{0, 4, 6, 1, 8}, []int{4}},
		"too many bytes":        {9, 2, []int{2, 0, 4}, []int{2}},
		"one long run":          {99, 32, count(35), []int{0, 1, 2, 3}},
		"one long run down":     {99, 32, countDown(35), []int{34, 33, 32, 31}},
		"the newest is too big": {9, 0, []int{0, 2}, []int{0}},
	} {
		q, mapping := newTable(c.maxRanges), mapPages(t, 40)
		for _, i := range c.revoke {
			if err := q.revoke(pageOf(mapping, i), uintptr(c.maxPages*page)); err != nil {
				t.Fatal(err)
			}
		}
		// Something else in the process may map a released page at once, so it is not touched.
		for _, i := range c.revoke {
			address := addressOf(pageOf(mapping, i))
			kept := slices.ContainsFunc(q.spans, func(s span) bool { return s.start <= address && address < s.end })
			if kept == slices.Contains(c.released, i) || kept && stateOf(pageOf(mapping, i)) != "revoked" {
				t.Errorf("%s: page %d is kept: %v", name, i, kept)
			}
		}
		if !slices.ContainsFunc(c.released, func(i int) bool { return unix.Msync(pageOf(mapping, i), unix.MS_ASYNC) != nil }) {
			t.Errorf("%s: nothing was unmapped", name)
		}
	}
}

func count(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func countDown(n int) []int {
	numbers := count(n)
	slices.Reverse(numbers)
	return numbers
}

func pageTableKiB(t *testing.T) (kib int) {
	status, err := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmPTE:")
	if _, scanErr := fmt.Sscan(rest, &kib); err != nil || scanErr != nil {
		t.Skip("this system does not report page tables")
	}
	return kib
}

func mappingCount(t *testing.T) int {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Skip("this system does not list mappings")
	}
	return strings.Count(string(maps), "\n")
}

// Each half of a page table's reach is revoked by itself, so only mapping over
// both again can free the table.
func TestTheQuarantineCostsNoTablesMappingsOrHeap(t *testing.T) {
	const tables = 1000
	half := page * page / 8 / 2
	mapping := mapPages(t, 2*tables*half/page)
	if err := unix.Madvise(mapping, unix.MADV_NOHUGEPAGE); err != nil {
		t.Log("huge pages stay on:", err)
	}
	before, mappings := pageTableKiB(t), mappingCount(t)
	allocations := testing.AllocsPerRun(2*tables-1, func() {
		mapping[0] = 1
		if err := Revoke(mapping[:half]); err != nil {
			t.Fatal(err)
		}
		mapping = mapping[half:]
	})
	if grown := pageTableKiB(t) - before; grown > tables*page/1024/4 || allocations != 0 {
		t.Errorf("page tables grew by %d KiB, and Revoke allocates %v times", grown, allocations)
	}
	if grown := mappingCount(t) - mappings; grown > 20 {
		t.Errorf("the process has %d more mappings", grown)
	}
}

func TestTheByteBoundFitsTheProcess(t *testing.T) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_AS, &limit); err != nil || limit.Cur != unix.RLIM_INFINITY {
		t.Skip("the address space is limited already")
	}
	if space, mapped := measureAddressSpace(), addressOf(mapPages(t, 1)); space < min(mapped, 1<<47) {
		t.Errorf("the address space measures %#x, but there is a mapping at %#x", space, mapped)
	}
	if small, large := byteBound(1<<39), byteBound(1<<48); small != 64<<30 || large != MaxBytes {
		t.Errorf("the bounds for 39 and 48 bits are %#x and %#x", small, large)
	}
	lowered := unix.Rlimit{Cur: 64 << 40, Max: limit.Max}
	defer func() { _ = unix.Setrlimit(unix.RLIMIT_AS, &limit) }() // raising it up to Max cannot fail
	var now unix.Rlimit
	if unix.Setrlimit(unix.RLIMIT_AS, &lowered) != nil || unix.Getrlimit(unix.RLIMIT_AS, &now) != nil || now != lowered {
		t.Skip("the limit cannot be lowered here, as under an emulator")
	}
	if got := byteBound(1 << 48); got != 8<<40 {
		t.Errorf("under an RLIMIT_AS of 64 TiB the bound is %#x", got)
	}
}
