package sys

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/lists"
)

// Kernel returns the real kernel.
func Kernel() System { return &kernel{} }

type kernel struct{}

func (*kernel) Open(path string, access Access) (int, error) {
	modes := [...]int{ReadOnly: unix.O_RDONLY, WriteOnly: unix.O_WRONLY, ReadWrite: unix.O_RDWR}
	return unix.Open(path, modes[access]|unix.O_CLOEXEC, 0)
}

func (*kernel) Close(fd int) error { return unix.Close(fd) }

// Dup stays above the standard streams: nvgpu takes descriptor 0 for "none".
func (*kernel) Dup(fd int) (int, error) {
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
}

func (*kernel) Ioctl(fd int, request uint32, arg uintptr) error {
	result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), arg)
	switch {
	case errno != 0:
		return errno
	case result != 0: // the bytes that nvgpu failed to copy out
		return unix.EFAULT
	}
	return nil
}

func (*kernel) Read(fd int, into []byte) (int, error)  { return unix.Read(fd, into) }
func (*kernel) Write(fd int, from []byte) (int, error) { return unix.Write(fd, from) }

func (*kernel) ReadDir(path string) ([]string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }() // nothing was written, so nothing can be lost
	var names []string
	for entries := make([]byte, 4096); ; {
		n, err := unix.Getdents(fd, entries)
		if err != nil {
			return nil, err
		}
		if n == 0 {
			// slices.Sort would add 16 KiB to the safety build.
			lists.Sort(names, func(i, j int) bool { return names[i] < names[j] })
			return names, nil
		}
		_, _, names = unix.ParseDirent(entries[:n], -1, names)
	}
}

func (*kernel) Stat(path string) (FileInfo, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return fileInfo(&stat), err
}

func (*kernel) Fstat(fd int) (FileInfo, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return fileInfo(&stat), err
}

func fileInfo(stat *unix.Stat_t) FileInfo {
	return FileInfo{Inode: stat.Ino, Size: stat.Size, Mode: stat.Mode, Group: stat.Gid}
}

func (*kernel) Poll(fd int, timeout time.Duration) (bool, error) {
	watch := [...]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	limit := unix.NsecToTimespec(max(timeout, 0).Nanoseconds())
	if _, err := unix.Ppoll(watch[:], &limit, nil); err != nil {
		return false, err
	}
	if watch[0].Revents&unix.POLLNVAL != 0 {
		return false, unix.EBADF
	}
	return watch[0].Revents != 0, nil
}

func (*kernel) Ring(gpPut *uint32, put uint32, doorbell *uint32, token uint32) {
	barrier()
	storeDevice(gpPut, put)
	barrier()
	storeDevice(doorbell, token)
}
