package machine

import (
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/sim/kernel"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"golang.org/x/sys/unix"
)

func TestNvmapErrors(t *testing.T) {
	onEveryRelease(t, func(t *testing.T, c *client) {
		c.fails(unix.EINVAL, c.nvmap, "IOC_CREATE", fields{"size": 0})
		handle := c.do(c.nvmap, "IOC_CREATE", fields{"size": 100})("handle")
		same(t, "first handle", handle, 0x7fffffff)
		fd := c.export(handle)
		same[error](t, "mmap before ALLOC", errorFrom(c.Mmap(fd, 4096, sys.ReadWrite)), unix.EPERM)
		same[error](t, "mmap of nvmap", errorFrom(c.Mmap(c.nvmap, 4096, sys.ReadWrite)), unix.EPERM)

		alloc := fields{"handle": handle, "heap_mask": 1 << 30, "flags": 1}
		c.fails(unix.EINVAL, c.nvmap, "IOC_ALLOC", with(alloc, fields{"handle": 5}))
		c.fails(unix.EINVAL, c.nvmap, "IOC_ALLOC", with(alloc, fields{"align": 3}))
		c.fails(unix.ENOMEM, c.nvmap, "IOC_ALLOC", with(alloc, fields{"heap_mask": 0}))
		c.fails(unix.ENOMEM, c.nvmap, "IOC_ALLOC", with(alloc, fields{"heap_mask": 1 << 26}))
		if !c.r35() {
			c.fails(unix.EINVAL, c.nvmap, "IOC_ALLOC", with(alloc, fields{"numa_nid": 1}))
		}
		c.do(c.nvmap, "IOC_ALLOC", alloc)
		c.fails(unix.EEXIST, c.nvmap, "IOC_ALLOC", alloc)

		out := c.do(c.open("/dev/nvmap"), "PARAMETERS", fields{"handle": handle})
		same(t, "size, heap and cache mode", [3]int{out("size"), out("heap"), out("coherency")}, [3]int{os.Getpagesize(), 1 << 30, 1})
		same(t, "FROM_FD", c.do(c.nvmap, "FROM_FD", fields{"fd": fd})("handle"), handle)
		same(t, "heaps", c.do(c.nvmap, "GET_AVAILABLE_HEAPS", nil)("heaps"), 0x10000004)
		c.fails(unix.ENODEV, c.nvmap, "PARAMETERS", fields{"handle": 5})
		c.fails(unix.EBADF, c.nvmap, "GET_FD", fields{"handle": 1 << 29})
		c.fails(unix.EBADF, c.nvmap, "FROM_FD", fields{"fd": 99999})
		c.fails(unix.EINVAL, c.nvmap, "FROM_FD", fields{"fd": c.ctrl})
		c.fails(unix.ENOTTY, c.nvmap, "IOC_PARAM", nil)
		c.free(12345678)

		mapped, other := testutil.Must(c.Mmap(fd, 4096, sys.ReadWrite)), c.handle(1)
		cache := fields{"handle": handle, "addr": mapped[8:], "len": 4088}
		c.do(c.nvmap, "IOC_CACHE", cache)
		c.fails(unix.EINVAL, c.nvmap, "CACHE_64", with(cache, fields{"op": 3}))
		c.fails(unix.EADDRNOTAVAIL, c.nvmap, "CACHE_64", with(cache, fields{"len": 4089}))
		c.fails(unix.EFAULT, c.nvmap, "CACHE_64", with(cache, fields{"handle": other}))
	})
}

func TestReadOnlyHandles(t *testing.T) {
	onEveryRelease(t, func(t *testing.T, c *client) {
		handle := c.handle(4096)
		testutil.Must(c.Mmap(c.export(handle), 4096, sys.ReadWrite))[9] = 42
		readOnly := c.do(c.nvmap, "DUP_HANDLE", fields{"handle": handle, "access_flags": 512})("dup_handle")
		c.fails(unix.EPERM, c.nvmap, "DUP_HANDLE", fields{"handle": readOnly})
		fd := c.export(readOnly)
		same[error](t, "writable mmap", errorFrom(c.Mmap(fd, 4096, sys.ReadWrite)), unix.EACCES)
		same(t, "shared byte", testutil.Must(c.Mmap(fd, 4096, sys.ReadOnly))[9], 42)
		same(t, "FROM_FD", c.do(c.nvmap, "FROM_FD", fields{"fd": fd})("handle"), readOnly)
		space := c.space()
		c.fails(unix.EINVAL, space, "MAP_BUFFER_EX", c.mapArgs(fd, 2<<10))
		c.do(space, "MAP_BUFFER_EX", c.mapArgs(fd, 0))
	})
}

func TestAReadOnlyExportIsASecondDMABuf(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere the second dma-buf never ends")
	}
	c := newClient(t, Config{})
	handle, space := c.handle(4096), c.space()
	inode := func(fd int) uint64 { return testutil.Must(c.Fstat(fd)).Inode }
	duplicate := func() int {
		return c.do(c.nvmap, "DUP_HANDLE", fields{"handle": handle, "access_flags": 512})("dup_handle")
	}
	export := func() int {
		readOnly := duplicate()
		defer c.free(readOnly)
		return c.do(c.nvmap, "GET_FD", fields{"handle": readOnly})("fd")
	}
	nextInode := func() uint64 {
		fd := export()
		defer c.close(fd)
		return inode(fd)
	}
	seen := map[uint64]bool{inode(c.export(handle)): true}
	for name, hold := range map[string]func(fd int) (release func()){
		"a handle": func(int) func() {
			readOnly := duplicate()
			return func() { c.free(readOnly) }
		},
		"the application's own duplicate": func(fd int) func() {
			own := testutil.Must(unix.Dup(fd))
			return func() { discard(own) }
		},
		"a CPU mapping": func(fd int) func() {
			memory := testutil.Must(c.Mmap(fd, 4096, sys.ReadOnly))
			return func() { same(t, "munmap", c.Munmap(memory), nil) }
		},
		"a GPU mapping": func(fd int) func() {
			address := c.do(space, "MAP_BUFFER_EX", c.mapArgs(fd, 0))("offset")
			return func() { c.do(space, "UNMAP_BUFFER", fields{"offset": address}) }
		},
	} {
		fd := export()
		first, release := inode(fd), hold(fd)
		c.close(fd)
		same(t, "an old inode came back before "+name, seen[first], false)
		same(t, "the inode while there is "+name, nextInode(), first)
		seen[first] = true
		release()
	}
}

func TestMemoryIsChargedUntilItsLastHolderLetsGo(t *testing.T) {
	c := newClient(t, Config{MemoryBytes: 1 << 20})
	free := func() int { return c.do(c.nvmap, "QUERY_HEAP_PARAMS", fields{"heap_mask": 1 << 30})("free") }
	fd, space := c.buffer(3<<18), c.space()
	address := c.do(space, "MAP_BUFFER_EX", c.mapArgs(fd, 0))("offset")
	same(t, "real close", unix.Close(fd), nil)
	same(t, "free while mapped", free(), 1<<18)
	for _, size := range []int{1 << 19, 1 << 50} {
		handle := c.do(c.nvmap, "CREATE_64", fields{"size64": size})("handle64")
		c.fails(unix.ENOMEM, c.nvmap, "IOC_ALLOC", fields{"handle": handle, "heap_mask": 1 << 30})
	}
	c.do(space, "UNMAP_BUFFER", fields{"offset": address})
	same(t, "free at the end", free(), 1<<20)
}

// pass sends a descriptor through a socket, as to another process, and closes the original.
func pass(t *testing.T, fd int) int {
	ends := testutil.Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0))
	defer discard(ends[0], ends[1], fd)
	same(t, "sendmsg", unix.Sendmsg(ends[0], []byte{0}, unix.UnixRights(fd), nil, 0), nil)
	rights := make([]byte, unix.CmsgSpace(4))
	if _, _, _, _, err := unix.Recvmsg(ends[1], make([]byte, 1), rights, 0); err != nil {
		t.Fatal(err)
	}
	received := testutil.Must(unix.ParseUnixRights(&testutil.Must(unix.ParseSocketControlMessage(rights))[0]))[0]
	t.Cleanup(func() { discard(received) })
	return received
}

func TestADMABufIsKnownAfterItsMakerForgotIt(t *testing.T) {
	maker, user := newClient(t, Config{}), newClient(t, Config{})
	fd := maker.buffer(4096)
	testutil.Must(unix.Pwrite(fd, []byte{42}, 7))
	passed := pass(t, fd)
	same(t, "the maker's memory", maker.kernel.Usage().MemoryBytes, 0)
	same(t, "byte", testutil.Must(user.Mmap(passed, 4096, sys.ReadWrite))[7], 42)

	plain := testutil.Must(os.CreateTemp(t.TempDir(), ""))
	defer func() { same(t, "close", plain.Close(), nil) }()
	same(t, "truncate", plain.Truncate(4096), nil)
	user.fails(unix.EINVAL, user.space(), "MAP_BUFFER_EX", user.mapArgs(int(plain.Fd()), 0))
}

func TestAForeignDMABufsHandleIsADescriptor(t *testing.T) {
	onEveryRelease(t, foreignHandle)
}

func foreignHandle(t *testing.T, c *client) {
	fd := testutil.Must(c.kernel.CreateDMABuf(4096))
	handle := c.do(c.nvmap, "FROM_FD", fields{"fd": fd})("handle")
	if readOnly := (fields{"handle": handle, "access_flags": 512}); c.r35() {
		twin := c.do(c.nvmap, "DUP_HANDLE", readOnly)("dup_handle")
		same(t, "the read-only twin is writable", kernel.Self{}.Writable(twin), true)
		c.free(twin)
	} else {
		c.fails(unix.EINVAL, c.nvmap, "DUP_HANDLE", readOnly)
	}
	same(t, "inode", testutil.Must(c.Fstat(handle)).Inode, testutil.Must(c.Fstat(fd)).Inode)
	c.free(handle)
	same[error](t, "after FREE", errorFrom(c.Fstat(handle)), unix.EBADF)
	c.close(fd)
}

func TestDescriptorsClosedBehindOurBackDoNotPileUp(t *testing.T) {
	c := newClient(t, Config{})
	before := testutil.OpenDescriptors()
	for range 200 {
		handle := c.handle(1)
		discard(c.do(c.nvmap, "GET_FD", fields{"handle": handle})("fd"), c.fence(1, 0))
		c.free(handle)
	}
	// Usage would collect, so count the real descriptors that the kernel keeps for them.
	if held := testutil.OpenDescriptors() - before; held > 16 {
		t.Errorf("%d buffers and fences are still held", held)
	}
	same(t, "descriptors", c.kernel.Usage().Descriptors, 2)
}

func TestBufferMetadata(t *testing.T) {
	c := newClient(t, Config{})
	fd := c.buffer(1 << 16)
	copy(c.spare, "first")
	register := fields{"dmabuf_fd": fd, "metadata_addr": c.spare, "metadata_size": 5, "flags": 2}
	c.fails(unix.EINVAL, c.ctrl, "REGISTER_BUFFER", with(register, fields{"metadata_size": 257}))
	c.do(c.ctrl, "REGISTER_BUFFER", register)
	c.fails(unix.EINVAL, c.ctrl, "REGISTER_BUFFER", register)
	c.do(c.ctrl, "REGISTER_BUFFER", with(register, fields{"flags": 4}))
	c.fails(unix.EINVAL, c.ctrl, "REGISTER_BUFFER", with(register, fields{"flags": 4}))
	out := c.do(c.ctrl, "GET_BUFFER_INFO", fields{"in.dmabuf_fd": fd, "in.metadata_size": 3, "in.metadata_addr": c.spare[8:]})
	same(t, "info", [3]int{out("out.size"), out("out.metadata_size"), out("out.flags")}, [3]int{1 << 16, 5, 1})
	same(t, "metadata", string(c.spare[8:12]), "fir\x00")
}

func TestAddressSpaceErrors(t *testing.T) {
	onEveryRelease(t, func(t *testing.T, c *client) {
		good := fields{"va_range_start": 2 << 20, "va_range_end": 1 << 36}
		for _, bad := range []fields{
			{"va_range_start": 0}, {"va_range_end": 2 << 20}, {"va_range_start": 1 << 20}, {"va_range_split": 4 << 20}, {"big_page_size": 64 << 10},
		} {
			c.fails(unix.EINVAL, c.ctrl, "ALLOC_AS", with(good, bad))
		}
		c.fails(unix.ENOMEM, c.ctrl, "ALLOC_AS", with(good, fields{"va_range_end": 1 << 49}))

		space, fd := c.space(), c.buffer(1<<16)
		same(t, "regions", c.do(space, "GET_VA_REGIONS", nil)("buf_size"), 24)
		plain := c.mapArgs(fd, 0)
		for _, bad := range []fields{
			{"dmabuf_fd": c.ctrl}, {"offset": 1 << 30}, {"buffer_offset": 4096}, {"mapping_size": 4096}, {"flags": plain["flags"].(int) ^ 0x100},
			c.mapArgs(fd, 1<<20), c.mapArgs(fd, 3<<10), c.mapArgs(fd, 1<<12), {"compr_kind": 8, "incompr_kind": -1},
		} {
			c.fails(unix.EINVAL, space, "MAP_BUFFER_EX", with(plain, bad))
		}
		c.fails(unix.EBADF, space, "MAP_BUFFER_EX", c.mapArgs(99999, 0))
		c.fails(unix.ENOMEM, space, "MAP_BUFFER_EX", with(plain, fields{"incompr_kind": -1}))
		if _, err := c.try(space, "MAP_BUFFER_EX", c.mapArgs(fd, 0x10)); (err == nil) != c.r35() {
			t.Errorf("flag 0x10 gave %v", err)
		}
		tiny := c.do(c.ctrl, "ALLOC_AS", fields{"va_range_start": 2 << 20, "va_range_end": 4 << 20})("as_fd")
		c.do(tiny, "MAP_BUFFER_EX", c.mapArgs(c.buffer(2<<20), 0))
		c.fails(unix.ENOMEM, tiny, "MAP_BUFFER_EX", plain)
	})
}

func TestEqualMappingsShareAnAddress(t *testing.T) {
	c := newClient(t, Config{})
	space, fd := c.space(), c.buffer(4096)
	mapWith := func(flags int) int { return c.do(space, "MAP_BUFFER_EX", c.mapArgs(fd, flags))("offset") }
	first, cached := mapWith(0), mapWith(4)
	same(t, "second address", mapWith(0), first)
	if first-cached < 2<<20 {
		t.Errorf("%#x and %#x have no guard between them", first, cached)
	}
	for _, left := range []int{2, 1, 1} {
		c.do(space, "UNMAP_BUFFER", fields{"offset": first})
		same(t, "mappings", c.kernel.Usage().GPUMappings, left)
	}
	same(t, "a freed address", mapWith(0), first)
}

func TestFixedMappings(t *testing.T) {
	onEveryRelease(t, func(t *testing.T, c *client) {
		const reserve, at = "NVGPU_AS_IOCTL_ALLOC_SPACE", 1 << 30
		space, fd := c.space(), c.buffer(1<<16)
		fixed := fields{"pages": 64, "page_size": 4096, "flags": 1, "o_a.offset": at}
		c.fails(unix.EINVAL, space, reserve, with(fixed, fields{"page_size": 64 << 10}))
		c.fails(unix.ENOMEM, space, reserve, fields{"pages": 1 << 30, "page_size": 4096})
		c.do(space, reserve, fixed)
		c.fails(unix.ENOMEM, space, "NVGPU32_AS_IOCTL_ALLOC_SPACE", with(fixed, fields{"o_a.offset": at - 4096}))

		place := with(c.mapArgs(fd, 1), fields{"offset": at, "buffer_offset": 4096, "mapping_size": 8192})
		same(t, "address", c.do(space, "MAP_BUFFER_EX", place)("offset"), at)
		for _, bad := range []fields{
			{"offset": at + 4096}, {"offset": at + 63*4096}, {"offset": at + 8193}, {"offset": at + 8192, "mapping_size": 1 << 16},
		} {
			c.fails(unix.EINVAL, space, "MAP_BUFFER_EX", with(place, bad))
		}
		c.do(space, "FREE_SPACE", fields{"offset": 12345})
		c.do(space, "FREE_SPACE", fields{"offset": at})
		same(t, "mappings", c.kernel.Usage().GPUMappings, 0)

		c.encode(c.spare, "nvgpu_as_map_buffer_ex_args", c.mapArgs(fd, 0))
		c.do(space, "MAP_BUFFER_BATCH", fields{"maps": c.spare, "num_maps": 1})
		same(t, "mappings after a batch", c.kernel.Usage().GPUMappings, 1)
	})
}

func TestDoorbellMappings(t *testing.T) {
	c := newClient(t, Config{})
	mapping := func(fd, size int) error { return errorFrom(c.Mmap(fd, size, sys.ReadWrite)) }
	same[error](t, "too large", mapping(c.ctrl, 1<<17), syscall.EINVAL)
	same[error](t, "of a channel", mapping(c.channel(), 4096), syscall.ENODEV)
	page := testutil.Must(c.Mmap(c.ctrl, 4096, sys.ReadWrite))
	same[error](t, "twice", mapping(c.ctrl, 4096), syscall.EBUSY)
	same[error](t, "twice, and too large", mapping(c.ctrl, 1<<20), syscall.EBUSY)
	same(t, "revoke", c.Revoke(page), nil)
	same(t, "a revoked page is readable", kernel.Self{}.Read(addressOf(page), make([]byte, 1)), false)
	same(t, "again", mapping(c.ctrl, 4096), nil)
}

func readable(memory []byte) bool { return kernel.Self{}.Read(addressOf(memory), make([]byte, 1)) }

func TestAMappingEndsWithItsLastPage(t *testing.T) {
	c, page := newClient(t, Config{}), os.Getpagesize()
	fd := c.buffer(4 * page)
	first, second := testutil.Must(c.Mmap(fd, 4*page, sys.ReadWrite)), testutil.Must(c.Mmap(fd, 4*page, sys.ReadWrite))
	c.close(fd)
	first[page] = 42
	held := func() [2]int { u := c.kernel.Usage(); return [2]int{u.Mappings, int(u.MemoryBytes) / page} }

	same(t, "the middle", c.Revoke(first[page:3*page]), nil)
	for name, pages := range map[string][]byte{
		"again": first[page : 2*page], "across the hole": first, "part of a page": first[:page-1],
		"not aligned": first[1:page], "nothing": first[:0], "no mapping's": c.page,
	} {
		same[error](t, name, c.Revoke(pages), unix.EINVAL)
	}
	same[error](t, "munmap of it all", c.Munmap(first), unix.EINVAL)
	same[error](t, "munmap of the rest", c.Munmap(first[:page]), unix.EINVAL)
	same(t, "readable", [3]bool{readable(first), readable(first[page:]), readable(first[3*page:])}, [3]bool{true, false, true})
	same(t, "through the other mapping", second[page], 42)
	same(t, "leaks", len(c.kernel.Leaks()), 2+2) // and the client's two nodes

	same(t, "the start", c.Revoke(first[:page]), nil)
	same(t, "mappings and pages with one page left", held(), [2]int{2, 4})
	same(t, "the end", c.Revoke(first[3*page:]), nil)
	same(t, "with one mapping left", held(), [2]int{1, 4})
	same(t, "munmap", c.Munmap(second), nil)
	same(t, "at the end", held(), [2]int{0, 0})
}

func TestAClosedBoardKeepsItsAddresses(t *testing.T) {
	c, page := newClient(t, Config{}), os.Getpagesize()
	memory := testutil.Must(c.Mmap(c.buffer(3*page), 3*page, sys.ReadWrite))
	same(t, "revoke", c.Revoke(memory[:page]), nil)
	c.kernel.Close()
	same(t, "readable after Close", [2]bool{readable(memory), readable(memory[page:])}, [2]bool{false, true})
	same(t, "revoke after Close", c.Revoke(memory[page:2*page]), nil)
	c.kernel.Unmap()
	same(t, "readable after Unmap", readable(memory[2*page:]), false)
	same(t, "all is still reserved", unix.Msync(memory, unix.MS_ASYNC), nil)
}
