//go:build linux

package transport

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/testutil"
)

var me = client(os.Geteuid())

// anyOwner returns a user other than root to whom this process can give files.
func anyOwner() uint32 { return cmp.Or(uint32(os.Geteuid()), 6001) }

func TestWhoseDirectoryASocketIsIn(t *testing.T) {
	owner, me := anyOwner(), client(anyOwner())
	stranger := owner + 1
	t.Chdir(t.TempDir())
	here := testutil.Must(os.Getwd())
	for name, mode := range map[string]os.FileMode{"safe": 0o755, "group": 0o775, "others": 0o757, "sticky": 0o777 | os.ModeSticky} {
		testutil.Must(0, errors.Join(os.Mkdir(name, 0), os.Chmod(name, mode), os.Chown(name, int(owner), -1), os.WriteFile(name+"/s", nil, 0)))
	}
	for name, target := range map[string]string{
		"ours": "safe/s", "absolute": filepath.Join(here, "safe"), "sticky/up": "../safe",
		"safe/out": "../sticky/s", "loop": "loop", "ping": "pong", "pong": "ping", "detour": "sticky/up/s",
	} {
		testutil.Must(0, errors.Join(os.Symlink(target, name), os.Lchown(name, int(owner), -1)))
	}
	// To another client these links are a stranger's, who could have planted them.
	testutil.Must(0, os.Lchown("detour", os.Geteuid(), -1))
	for path, want := range map[string]bool{"safe/s": true, "ours": false, "sticky/up/s": false, "detour": false} {
		if client(stranger).leadsToDirectoryOf(owner, path) != want {
			t.Errorf("%s: to another client the owner's is %v", path, !want)
		}
	}
	tooLong := "safe" + strings.Repeat("/", unix.PathMax-len("safe")-1) // There is no room left to name its directory.
	for path, want := range map[string]bool{
		"safe/s": true, here + "//safe/./s": true, "ours": true, "absolute/s": true, "sticky/up/s": true,
		"sticky/up/../safe/s": true, "detour": true,
		"group/s": false, "others/s": false, "sticky/s": false, "safe/out": false, "safe/missing": false,
		"loop": false, "ping": false, tooLong: false,
	} {
		if me.leadsToDirectoryOf(owner, path) != want || me.leadsToDirectoryOf(stranger, path) {
			t.Errorf("%.40s: the owner's is %v, and a stranger's is %v", path, !want, me.leadsToDirectoryOf(stranger, path))
		}
	}
	t.Chdir("safe")
	if !me.leadsToDirectoryOf(owner, "s") {
		t.Error("a bare name is not in the working directory")
	}
}

// This needs no privilege. As root, package qnx also connects to servers of other users.
func TestWhichUsersAreTrusted(t *testing.T) {
	t.Attr("verifies", "SR-62")
	self, directory := uint32(os.Geteuid()), t.TempDir()
	owner, stranger, path := self, self+2, filepath.Join(directory, "s")
	if self == 0 {
		owner = self + 1
	}
	testutil.Must(0, errors.Join(os.WriteFile(path, nil, 0), os.Chown(directory, int(owner), -1)))
	for mode, private := range map[os.FileMode]bool{0o755: true, 0o775: false, 0o757: false} {
		testutil.Must(0, os.Chmod(directory, mode))
		for user, want := range map[uint32]bool{0: true, self: true, owner: private || owner == self, stranger: false} {
			if me.trusts(user, path) != want {
				t.Errorf("in a directory of user %d with mode %o, user %d trusts user %d: %v", owner, mode, self, user, !want)
			}
		}
		if me.leadsToDirectoryOf(owner, path) != private {
			t.Errorf("a directory with mode %o is its owner's alone: %v", mode, !private)
		}
	}
}

func TestAServerWithNoCredentialsIsRefused(t *testing.T) {
	fd := pipe(t)
	defer CloseDescriptor(fd)
	if err := me.checkServer(fd, "s"); err != unix.ENOTSOCK {
		t.Errorf("got %v", err)
	}
}

func TestAnUntrustedServerHearsNothing(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("every client trusts root; as root, package qnx connects to servers of other users")
	}
	path, owner := socketPath(t), anyOwner()
	listener, fd := testutil.Must(newSocket()), testutil.Must(newSocket())
	defer closeAll([]int{listener, fd})
	testutil.Must(0, errors.Join(unix.Bind(listener, address(path)), os.Chmod(filepath.Dir(path), 0o777)))
	testutil.Must(0, unix.Listen(listener, 1))
	_, err := client(owner+1).greet(&socket{fd: fd}, path, []byte("connect"), time.Now().Add(time.Minute))
	peer := &socket{fd: testutil.Must(accept(listener))}
	defer CloseDescriptor(peer.fd)
	untrusted, _ := err.(*UntrustedError)
	if _, heard := peer.receive(unix.MSG_DONTWAIT); untrusted == nil || untrusted.User != owner || heard != unix.EAGAIN {
		t.Errorf("the client got %v, and the server %v", err, heard)
	}
}
