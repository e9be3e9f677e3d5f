package transport

import (
	"strings"

	"golang.org/x/sys/unix"
)

// A resource manager sees all of a client's data and decides all its results, and
// anyone can listen on a name in a directory such as /tmp. So a client talks only to
// a server that is run by root, by the client's own user, or by the owner of the
// socket's directory if nobody else can write there.

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// UntrustedError says that a server is run by a user whom the client has no reason
// to trust.
type UntrustedError struct{ User uint32 }

func (*UntrustedError) Error() string { return "the server's user is not trusted" }

// client is the effective user of the program that connects.
type client uint32

// checkServer judges the process that listens on a connected socket.
func (c client) checkServer(fd int, path string) error {
	user, err := userOf(fd)
	if err == nil && !c.trusts(user, path) {
		return &UntrustedError{user}
	}
	return err
}

func (c client) trusts(user uint32, path string) bool {
	return c.alwaysTrusts(user) || c.leadsToDirectoryOf(user, path)
}

func (c client) alwaysTrusts(user uint32) bool { return user == 0 || user == uint32(c) }

// leadsToDirectoryOf reports whether the directory that really holds the socket is
// the user's, and only theirs to write.
func (c client) leadsToDirectoryOf(user uint32, path string) bool {
	for range maxLinks {
		next, ok := c.followFirstLink(path)
		if !ok {
			return false
		}
		if next == path {
			var directory unix.Stat_t
			err := unix.Stat(directoryOf(path)+".", &directory)
			return err == nil && directory.Uid == user && directory.Mode&(unix.S_IWGRP|unix.S_IWOTH) == 0
		}
		path = next
	}
	return false
}

// followFirstLink replaces the first symbolic link in a path with its target. It
// refuses a link that a stranger owns: with one in /tmp, anyone could lead a
// client to a directory of their own.
func (c client) followFirstLink(path string) (next string, ok bool) {
	for end := 1; end <= len(path); end++ {
		if end < len(path) && path[end] != '/' {
			continue
		}
		var node unix.Stat_t
		if unix.Lstat(path[:end], &node) != nil {
			return "", false
		}
		if node.Mode&unix.S_IFMT != unix.S_IFLNK {
			continue
		}
		target := make([]byte, unix.PathMax)
		size, err := unix.Readlink(path[:end], target)
		//nvrm:defensive This fails only if another process replaces the link between the two calls.
		if err != nil {
			return "", false
		}
		if !c.alwaysTrusts(node.Uid) {
			return "", false
		}
		next = string(target[:size]) + path[end:]
		if !strings.HasPrefix(next, "/") {
			next = directoryOf(path[:end]) + next
		}
		return next, next != path
	}
	return path, true
}

// directoryOf returns path up to and including its last slash. Unlike filepath.Dir
// it leaves ".." alone, whose meaning depends on the links before it.
func directoryOf(path string) string { return path[:strings.LastIndexByte(path, '/')+1] }
