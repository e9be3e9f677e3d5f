package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
)

// callLimit bounds every call of the library, also those that have no deadline of their own.
const callLimit = 10 * time.Second

// plan is what the firmware is to do. A real system takes its figures from its safety analysis.
type plan struct {
	cycles           int
	period, deadline time.Duration
	testEvery        int // cycles
	faultBudget      int
}

// outputs is how the firmware acts on the world.
type outputs struct {
	// publish gets each cycle's result, and must not keep the slice.
	publish func(tracks []Track)
	// recovered hears of each fault that has passed.
	recovered func(fault error)
	// safeState makes the machine safe. It is called at most once, from any goroutine, and
	// must win over a publish that is under way.
	safeState func()
	// incidents then gets an incident, as one line of JSON.
	incidents io.Writer
}

// incident says why the safe state was entered, and what led up to that.
type incident struct {
	Reason string          `json:"reason"`
	Recent []safety.Record `json:"recent"`
}

// run goes through the three modes. Ending ctx is an orderly stop.
func run(ctx context.Context, backend nvrmgpu.Backend, p plan, out outputs) (err error) {
	// Init makes every object. CloseAll covers every way out, however far that came.
	gpu, err := compute.Open(backend, &compute.ContextAttr{Label: "firmware", Timeout: callLimit})
	if err != nil {
		return errors.Join(err, enterSafeState(backend, out, err))
	}
	defer func() { err = errors.Join(err, safety.SetMode(backend, safety.Deinit), gpu.CloseAll()) }()

	return supervise(ctx, backend, out, func(ctx context.Context) error {
		w, err := newWorker(gpu, p, out)
		if err == nil {
			err = w.selfTest()
		}
		if err != nil {
			return fmt.Errorf("start-up: %w", err)
		}
		// Runtime makes and closes nothing.
		if err := safety.SetMode(backend, safety.Runtime); err != nil {
			return err
		}
		return w.loop(ctx)
	})
}

// supervise calls work, and enters the safe state as soon as that fails or panics, the
// library locks down or the GPU is lost. It need not wait for work to notice the last two.
func supervise(ctx context.Context, backend nvrmgpu.Backend, out outputs, work func(context.Context) error) (failure error) {
	ctx, stop := context.WithCancel(ctx)
	var once sync.Once
	fail := func(reason error) {
		once.Do(func() {
			stop()
			failure = errors.Join(reason, enterSafeState(backend, out, reason))
		})
	}

	var watcher sync.WaitGroup
	watcher.Go(func() {
		if fault, err := safety.WaitLockdown(ctx, backend); err == nil {
			fail(fault.Err)
		}
	})
	defer func() {
		if value := recover(); value != nil {
			fail(fmt.Errorf("panic: %v", value))
			panic(value)
		}
	}()
	if err := work(ctx); err != nil {
		fail(err)
	}
	stop()
	watcher.Wait()
	return failure
}

// enterSafeState makes the machine safe before it saves the incident, which may be slow or may fail.
func enterSafeState(backend nvrmgpu.Backend, out outputs, reason error) error {
	out.safeState()
	return json.NewEncoder(out.incidents).Encode(incident{Reason: reason.Error(), Recent: safety.Recent(backend)})
}
