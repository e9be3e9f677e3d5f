package core

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/config"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/lists"
	"github.com/nvrm-go/nvrm/internal/lockorder"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// Domain is the scope of lockdown and of the operating mode: one way to reach
// GPUs, shared by every library instance opened on it.
type Domain struct {
	Latch fatal.Latch
	// KeepsAccess is set for good once the application has a slice of memory that
	// other devices use too.
	KeepsAccess atomic.Bool

	driver   backend.Driver
	observer tools.Observer
	scope    entry.Scope
	// step is 0 in Init, 1 in Runtime and 2 in Deinit. It changes under mu.
	step atomic.Uint32
	// loss is set once a GPU has been found to be gone for good.
	loss atomic.Pointer[fatal.Record]
	// tracks changes under mu.
	tracks atomic.Pointer[trackList]

	mu      lockorder.Domain
	libs    int
	tenants []*Tenant
	// lossNoted is closed when loss is set. It is made on first use.
	lossNoted chan struct{}
}

// NewDomain returns a domain of its own for driver. observer may be nil.
func NewDomain(driver backend.Driver, observer *tools.Observer) *Domain {
	d := &Domain{driver: driver, observer: Defaults(observer)}
	d.scope = entry.Scope{Latch: &d.Latch, Timeout: config.Defaults().Timeout, Remote: driver.Remote()}
	d.tracks.Store(new(trackList))
	return d
}

// Driver returns the way to the GPUs, for a resource manager to serve.
func (d *Domain) Driver() backend.Driver { return d.driver }

// Scope returns the limits of the calls that have no handle.
func (d *Domain) Scope() *entry.Scope { return &d.scope }

// Backend is the underlying type of nvrmgpu.Backend.
type Backend struct{ domain *Domain }

// BackendOf returns the Backend that carries d.
func BackendOf(d *Domain) Backend { return Backend{d} }

// DefaultDomain gives the domain of the zero Backend. Package nvrmgpu sets it,
// since only that package knows of the backends.
var DefaultDomain func() *Domain

// Domain returns the domain that b carries, or the build's default.
func (b Backend) Domain() *Domain {
	if b.domain == nil {
		return DefaultDomain()
	}
	return b.domain
}

// ModeNames are the modes' names, by step.
var ModeNames = [...]string{"Init", "Runtime", "Deinit"}

const runtimeStep = 1

// Step returns how far the mode has advanced.
func (d *Domain) Step() int { return int(d.step.Load()) }

// Advance moves the mode on to step, or leaves it there.
func (d *Domain) Advance(call *entry.Call, step int) error {
	if step < 0 || step >= len(ModeNames) {
		return errs.Bad("mode is %d; it must be from 0 (Init) to %d (Deinit)", step, len(ModeNames)-1)
	}
	if step == runtimeStep && d.Step() < step {
		fork := call.Fork()
		d.visitTenants(fork, func(t *Tenant) { t.Touch(fork) })
	}
	d.mu.Lock(&call.Held)
	defer d.mu.Unlock(&call.Held)
	// Only the last Lib's Close leads back to Init, so with none open the mode must
	// stay there. Deinit is then over as soon as it begins, but a program that
	// relies on Runtime being enforced must learn that it is not.
	switch now := d.Step(); {
	case step < now:
		return errs.New(errs.InvalidState, "the mode is %s and cannot go back to %s", ModeNames[now], ModeNames[step])
	case d.libs > 0:
		d.step.Store(uint32(step))
	case tags.Safety && step == runtimeStep:
		return errs.New(errs.InvalidState, "the mode cannot advance to Runtime while no Lib or Context is open on the backend")
	}
	return nil
}

// addLib counts an open library. The first one forgets an earlier loss, since a
// resource manager may have been started again with a GPU that works.
func (d *Domain) addLib(call *entry.Call) {
	d.mu.Lock(&call.Held)
	defer d.mu.Unlock(&call.Held)
	if d.libs == 0 && d.scope.Remote && d.loss.Swap(nil) != nil {
		d.lossNoted = nil
	}
	d.libs++
}

// removeLib undoes addLib. After the last library the modes start again.
func (d *Domain) removeLib(call *entry.Call) {
	d.mu.Lock(&call.Held)
	defer d.mu.Unlock(&call.Held)
	d.libs--
	if d.libs == 0 {
		d.step.Store(0)
	}
}

// NoteLoss records that err has shown a GPU to be gone for good.
func (d *Domain) NoteLoss(call *entry.Call, err error) {
	d.mu.Lock(&call.Held)
	defer d.mu.Unlock(&call.Held)
	if d.loss.Load() == nil {
		d.loss.Store(fatal.NewRecord(errs.From(err)))
		close(d.lossSignal())
	}
}

// lossSignal returns lossNoted. The caller holds d.mu.
func (d *Domain) lossSignal() chan struct{} {
	if d.lossNoted == nil {
		d.lossNoted = make(chan struct{})
	}
	return d.lossNoted
}

// watchInterval is how often a supervisor looks for a loss that no call has met.
const watchInterval = 5 * entry.LongestSleep

// AwaitEnd waits until the domain locks down or loses a GPU, and returns why. It
// returns nil once stop is closed.
func (d *Domain) AwaitEnd(name string, stop <-chan struct{}) *fatal.Record {
	var held lockorder.Held
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	look := func(call *entry.Call) { d.visitTenants(call, func(t *Tenant) { t.Inspect(call) }) }
	for stopped := false; ; {
		d.mu.Lock(&held)
		lossNoted := d.lossSignal()
		d.mu.Unlock(&held)
		if first := d.Latch.First(); first != nil {
			return first
		}
		if loss := d.loss.Load(); loss != nil || stopped {
			return loss
		}
		select {
		case <-d.Latch.Tripped():
		case <-lossNoted:
		case <-stop:
			stopped = true
		case <-ticker.C:
			InBackground(&d.scope, name, look)
		}
	}
}

// Tenant is a channel group, as the rest of its domain can reach it. None of
// its functions waits for the GPU.
type Tenant struct {
	// Group lets package queue find its other groups. Only the standard build sets it.
	Group any
	// Inspect looks for a fault that no call has met yet.
	Inspect func(*entry.Call)
	// Reclaim frees the memory that the group's owner can do without, and reports
	// whether there was any.
	Reclaim func(*entry.Call) bool
	// Touch brings in the pages of its rings, as Init ends.
	Touch func(*entry.Call)

	visitors sync.WaitGroup
}

// AddTenant makes t known to the domain.
func (d *Domain) AddTenant(call *entry.Call, t *Tenant) {
	d.mu.Lock(&call.Held)
	defer d.mu.Unlock(&call.Held)
	d.tenants = append(slices.Clip(d.tenants), t)
}

// RemoveTenant returns once nobody is using t.
func (d *Domain) RemoveTenant(call *entry.Call, t *Tenant) {
	d.mu.Lock(&call.Held)
	d.tenants = lists.Remove(slices.Clone(d.tenants), t)
	d.mu.Unlock(&call.Held)
	t.visitors.Wait()
}

// Tenants returns the present ones, any of which may be freed at once. The caller does not change the slice.
func (d *Domain) Tenants(call *entry.Call) []*Tenant {
	d.mu.Lock(&call.Held)
	defer d.mu.Unlock(&call.Held)
	return d.tenants
}

// ReclaimMemory frees what every channel group of the domain can do without, and
// reports whether there was anything.
func (d *Domain) ReclaimMemory(call *entry.Call) (freed bool) {
	brief := call.Fork()
	brief.NeverWait()
	d.visitTenants(brief, func(t *Tenant) { freed = t.Reclaim(brief) || freed })
	return freed
}

func (d *Domain) visitTenants(call *entry.Call, visit func(*Tenant)) {
	d.mu.Lock(&call.Held)
	tenants := d.tenants // The slice is replaced, and never changed.
	for _, t := range tenants {
		t.visitors.Add(1)
	}
	d.mu.Unlock(&call.Held)
	defer func() {
		for _, t := range tenants {
			t.visitors.Done()
		}
	}()
	for _, t := range tenants {
		visit(t)
	}
}
