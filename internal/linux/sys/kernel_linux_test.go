package sys

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

func must[T any](value T, err error) T { return testutil.Must(value, err) }

func pageFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "page")
	if err := os.WriteFile(path, make([]byte, 4096), 0o640); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFiles(t *testing.T) {
	k, path := Kernel(), pageFile(t)
	writer := must(k.Open(path, WriteOnly))
	reader := must(k.Open(path, ReadOnly))
	twin := must(k.Dup(reader))
	must(k.Write(writer, []byte("abc")))
	text := make([]byte, 3)
	if n := must(k.Read(twin, text)); string(text[:n]) != "abc" {
		t.Errorf("read %q", text[:n])
	}
	info := must(k.Stat(path))
	if info != must(k.Fstat(reader)) || info.Size != 4096 || info.Inode == 0 || info.Mode&unix.S_IFMT != unix.S_IFREG {
		t.Errorf("Stat gave %+v", info)
	}
	if _, err := k.Mmap(reader, 4096, ReadWrite); err != unix.EACCES {
		t.Errorf("a writable mapping of a read-only file gave %v", err)
	}
	for _, fd := range []int{writer, reader, twin} {
		if must(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0))&unix.FD_CLOEXEC == 0 {
			t.Errorf("descriptor %d survives exec", fd)
		}
		if err := k.Close(fd); err != nil {
			t.Error(err)
		}
	}
	if _, err := k.Open(path+"-not", ReadOnly); err != unix.ENOENT {
		t.Errorf("a missing file gave %v, want a bare ENOENT", err)
	}
}

func TestDirectories(t *testing.T) {
	k, directory := Kernel(), t.TempDir()
	var want []string
	for i := range 300 { // more than one read holds
		want = append(want, "link"+strconv.Itoa(i))
		if err := os.Symlink("target", filepath.Join(directory, want[i])); err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(want)
	if got := must(k.ReadDir(directory)); !slices.Equal(got, want) {
		t.Errorf("ReadDir gave %d names, from %q", len(got), got[0])
	}
	if _, err := k.ReadDir(pageFile(t)); err != unix.ENOTDIR {
		t.Errorf("ReadDir of a file gave %v", err)
	}
	removed := t.TempDir()
	t.Chdir(removed)
	must(0, os.Remove(removed))
	if _, err := k.ReadDir("."); err != unix.ENOENT {
		t.Errorf("ReadDir of a directory that opens, but has been removed, gave %v", err)
	}
}

func TestMunmapEndsAMapping(t *testing.T) {
	k, path := Kernel(), pageFile(t)
	fd := must(k.Open(path, ReadWrite))
	mapping := must(k.Mmap(fd, 4096, ReadWrite))
	mapped := func() bool { return strings.Contains(string(must(os.ReadFile("/proc/self/maps"))), path) }
	before := mapped()
	if err := errors.Join(k.Munmap(mapping), k.Close(fd)); err != nil || !before || mapped() {
		t.Errorf("got %v; the file was mapped: %t, and still is: %t", err, before, mapped())
	}
}

func TestRevokedMappingFaults(t *testing.T) {
	k, path := Kernel(), pageFile(t)
	fd := must(k.Open(path, ReadWrite))
	mapping := must(k.Mmap(fd, 4096, ReadWrite))
	mapping[7] = 42
	if must(os.ReadFile(path))[7] != 42 {
		t.Error("the mapping is not shared")
	}
	if err := k.Revoke(mapping); err != nil {
		t.Fatal(err)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() == nil {
			t.Error("a revoked mapping can be read")
		}
		if again, closed := k.Revoke(mapping), k.Close(fd); again != unix.EINVAL || closed != nil {
			t.Error(again, closed)
		}
	}()
	t.Log(mapping[7])
}

func TestPollAndIoctl(t *testing.T) {
	k := Kernel()
	var queued int32
	var ends [2]int
	if err := unix.Pipe(ends[:]); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = k.Close(ends[0]), k.Close(ends[1]) }()
	for _, timeout := range []time.Duration{-time.Second, 0, time.Millisecond} {
		if ready, err := k.Poll(ends[0], timeout); ready || err != nil && err != unix.EINTR {
			t.Errorf("Poll(%v) of an empty pipe gave %v, %v", timeout, ready, err)
		}
	}
	must(k.Write(ends[1], []byte("abc")))
	allocations := testing.AllocsPerRun(10, func() {
		ready, _ := k.Poll(ends[0], time.Minute)
		if err := k.Ioctl(ends[0], unix.TIOCINQ, ioctl.PointerTo(&queued).Address()); !ready || err != nil || queued != 3 {
			t.Errorf("ready %v with %d bytes queued: %v", ready, queued, err)
		}
	})
	if allocations != 0 {
		t.Errorf("Poll and Ioctl allocate %v times", allocations)
	}
	if err := k.Ioctl(-1, unix.TIOCINQ, 0); err != unix.EBADF {
		t.Errorf("an ioctl on no descriptor gave %v", err)
	}
	if _, err := k.Poll(1<<20, 0); err != unix.EBADF {
		t.Errorf("Poll of no descriptor gave %v", err)
	}
}

// nvgpu returns the number of bytes that it could not copy out. This ioctl returns a namespace's type.
func TestAnIoctlThatReturnsANumberHasFailed(t *testing.T) {
	k := Kernel()
	fd, err := k.Open("/proc/self/ns/uts", ReadOnly)
	if err != nil {
		t.Skip("this system has no namespaces")
	}
	defer func() { must(0, k.Close(fd)) }()
	if _, err := unix.IoctlRetInt(fd, unix.NS_GET_NSTYPE); err != nil {
		t.Skip("this system lacks the ioctl, as an emulator may")
	}
	if err := k.Ioctl(fd, unix.NS_GET_NSTYPE, 0); err != unix.EFAULT {
		t.Errorf("got %v", err)
	}
}

func TestASignalEndsAPoll(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread, ended := unix.Gettid(), make(chan struct{})
	defer close(ended)
	go func() {
		for {
			select {
			case <-ended:
				return
			case <-time.After(time.Millisecond):
				_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG)
			}
		}
	}()
	const ignored = -1
	if ready, err := Kernel().Poll(ignored, time.Minute); ready || err != unix.EINTR {
		t.Errorf("got %v, %v", ready, err)
	}
}

func TestRingStoresBothWords(t *testing.T) {
	words := [4]uint32{1, 1, 1, 1}
	Kernel().Ring(&words[0], 7, &words[2], 0xfedc_ba98)
	if words != [4]uint32{7, 1, 0xfedc_ba98, 1} {
		t.Errorf("the words are %#x", words)
	}
}
