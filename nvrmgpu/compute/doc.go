// Package compute runs copies and CUDA kernels on the GPU. It reaches the
// system only through a [nvrmgpu.Backend], except that the standard build runs
// a compiler and keeps a disk cache when it is given PTX.
//
// A [Context] owns buffers, arrays, modules, streams, events and graphs. Its
// handles follow the rules of package nvrmgpu, whose errors it returns. There
// is no current context and no thread affinity.
//
// Most programs launch kernels through the bindings that the command nvrmbind
// generates. Those take a [Shape], and a [Slice] for each pointer, so the Go compiler
// checks every argument. [Stream.Launch] runs any kernel without them.
//
// Work is deferred: a call on a [Stream] returns once its work is queued, and
// the work of one stream runs in order. A wait that returns nil vouches for all
// the work that it covers. A fault in that work comes back as
// [nvrmgpu.ErrGPUFault] from the next call that can see it, at the latest from
// the next wait, and sticks to the context. To go on after a fault or a timeout,
// pass the error to [Context.Recover], and queue the job again.
//
// Once the objects exist, enqueues, graph launches and waits allocate nothing.
package compute
