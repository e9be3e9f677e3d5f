package nvrmgpu

import (
	"context"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// Fence is the end of one submission. It is a plain value that needs no Close,
// and is valid while its channel is open.
type Fence struct {
	channel *Channel
	point   queue.Point
}

// Done reports whether the submission has finished, without waiting. It
// returns [ErrGPUFault] once the channel's group has faulted.
//
//nvrm:call Fence.Done subset=safety modes=all field=channel
func fenceDone(call *entry.Call, c *channel, f Fence) (bool, error) {
	return c.group.EventDone(call, f.point)
}

// Wait waits until the submission has finished or failed, ctx ends, or the
// channel's Timeout passes.
//
//nvrm:call Fence.Wait subset=safety modes=all kind=wait field=channel
func waitFence(call *entry.Call, c *channel, f Fence, ctx context.Context) error {
	call.Context = ctx
	return c.group.WaitForEvent(call, f.point)
}

// Export returns a sync_file descriptor for the fence, which the caller
// closes. It signals even when the work fails, and a stream that waits for it
// then reports the failure.
//
//nvrm:call Fence.Export subset=safety modes=all field=channel
func exportFence(call *entry.Call, c *channel, f Fence) (fd int, err error) {
	return c.queue.ExportFence(call, f.point)
}
