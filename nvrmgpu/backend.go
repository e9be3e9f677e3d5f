package nvrmgpu

import (
	"cmp"
	"path"
	"sync"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu"
	"github.com/nvrm-go/nvrm/internal/linux/openrm"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/qnx"
)

// Backend is a way to reach GPUs, and the scope of lockdown and of the
// operating mode. The zero value is the kernel driver, or under -tags qnx the
// resource manager at its usual path. Package sim makes simulated ones.
type Backend core.Backend

// A process has one domain for the kernel driver, and one for each resource
// manager's path.
var (
	kernelDomain = sync.OnceValue(func() *core.Domain {
		return core.NewDomain(linux.New(sys.Kernel(), nvgpu.New(), openrm.New(openrm.Options{})), nil)
	})
	managerDomains sync.Map
)

func init() {
	core.DefaultDomain = kernelDomain
	if tags.QNX {
		core.DefaultDomain = func() *core.Domain { return managerDomain("") }
	}
}

func managerDomain(socket string) *core.Domain {
	socket = cmp.Or(socket, qnx.DefaultPath)
	d, known := managerDomains.Load(path.Clean(socket))
	if !known {
		d, _ = managerDomains.LoadOrStore(path.Clean(socket), core.NewDomain(qnx.New(socket), nil))
	}
	return d.(*core.Domain)
}

// KernelDriver returns the backend for Linux's kernel drivers. It lists the GPUs of
// nvgpu (Xavier and Orin) first, and then those of OpenRM (Thor and cards).
//
//nvrm:exempt
func KernelDriver() Backend { return Backend(core.BackendOf(kernelDomain())) }

// ResourceManager returns the backend for the resource manager ("nvrmgpu
// serve") at a socket. An empty path means /run/nvrmgpu.sock.
//
//nvrm:exempt
func ResourceManager(path string) Backend { return Backend(core.BackendOf(managerDomain(path))) }
