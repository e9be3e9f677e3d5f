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

// The fields of /proc/PID/stat, counted from the one after the program's name.
const (
	stateField, firstTimeField, lastTimeField, residentField = 0, 11, 14, 21

	clockTick = 10 * time.Millisecond
)

// inspect returns the CPU time and resident memory of a process with its descendants,
// and whether any of their threads runs, or waits for a core or a disk.
func inspect(pid int) (cpu time.Duration, bytes int64, awake bool) {
	dir := fmt.Sprint("/proc/", pid)
	if fields := statFields(dir); fields != nil {
		for _, field := range fields[firstTimeField : lastTimeField+1] {
			ticks, _ := strconv.Atoi(field)
			cpu += time.Duration(ticks) * clockTick
		}
		pages, _ := strconv.ParseInt(fields[residentField], 10, 64)
		bytes = pages * int64(os.Getpagesize())
	}
	threads, _ := filepath.Glob(dir + "/task/*")
	for _, thread := range threads {
		if fields := statFields(thread); fields != nil && strings.Contains("RD", fields[stateField]) {
			awake = true
		}
		children, _ := os.ReadFile(thread + "/children")
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			childCPU, childBytes, childAwake := inspect(child)
			cpu, bytes, awake = cpu+childCPU, bytes+childBytes, awake || childAwake
		}
	}
	return cpu, bytes, awake
}

// statFields returns nil for a process or thread that has ended.
func statFields(dir string) []string {
	text, _ := os.ReadFile(dir + "/stat")
	if fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:])); len(fields) > residentField {
		return fields
	}
	return nil
}
