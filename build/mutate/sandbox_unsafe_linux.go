package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// The versions of Landlock that first covered each of these.
	landlockTruncation = 3
	landlockSignals    = 6

	writeAccess  = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	changeAccess = writeAccess | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

// The main thread never ends, so it must not be one that startConfined confines.
func init() { runtime.LockOSThread() }

// startConfined starts a command that can change only the files under scratch.
// The channel is closed once the command has been waited for.
func startConfined(command *exec.Cmd, scratch string) (<-chan struct{}, error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Landlock binds a thread and its children for good. This thread ends with the goroutine.
		runtime.LockOSThread()
		err := confineThread(scratch)
		if err == nil {
			err = command.Start()
		}
		started <- err
		if err == nil {
			_ = command.Wait() // The caller reads ProcessState.
			close(exited)
		}
	}()
	return exited, <-started
}

func confineThread(scratch string) error {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < landlockTruncation {
		return errNoLandlock
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: changeAccess}
	if version >= landlockSignals {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer func() { _ = unix.Close(int(rules)) }()
	for path, access := range map[string]uint64{scratch: changeAccess, os.DevNull: writeAccess} {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return &os.PathError{Op: "open", Path: path, Err: err}
		}
		rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
		_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, rules, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		_ = unix.Close(fd)
		if errno != 0 {
			return os.NewSyscallError("landlock_add_rule", errno)
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if _, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

// inspect sums, over a process and its descendants, the time that they have run, the time
// that they have waited for a core, and their resident memory. What has ended counts as nothing.
func inspect(pid int) (cpu, queued time.Duration, bytes int64) {
	read := func(path string) string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
	dir := fmt.Sprint("/proc/", pid)
	var size, pages int64
	_, _ = fmt.Sscan(read(dir+"/statm"), &size, &pages)
	bytes = pages * int64(os.Getpagesize())
	threads, _ := filepath.Glob(dir + "/task/*")
	for _, thread := range threads {
		var ran, waited time.Duration
		_, _ = fmt.Sscan(read(thread+"/schedstat"), &ran, &waited)
		cpu, queued = cpu+ran, queued+waited
		for field := range strings.FieldsSeq(read(thread + "/children")) {
			child, _ := strconv.Atoi(field)
			ran, waited, held := inspect(child)
			cpu, queued, bytes = cpu+ran, queued+waited, bytes+held
		}
	}
	return cpu, queued, bytes
}
