package selftest

import (
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

// Buffers returns the test's memory, so that a campaign can find its pages.
func Buffers(t *Test) [2]*compute.Buffer {
	inside := handle.Of(t).Object()
	return [...]*compute.Buffer{inside.window, inside.staging}
}
