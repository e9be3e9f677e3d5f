package nvgpu

import (
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// maxWatches bounds the imported points that one channel has not yet passed. It
// is one for each operation of the deepest queue.
const maxWatches = 1 << 16

// ledger knows which fences stand for failed work, and who has waited for them.
//
// A GPU that waits for a fence goes on when the syncpoint moves, whether the work
// behind it finished or died. So each import leaves watches with the importing
// run. Once that run's Status.FencesPassed shows that it has got past them, they
// are judged:
//
//   - A point of one of the driver's own runs has failed if that run's
//     Status.Finished has not reached its number. The commands write Finished
//     before they advance the syncpoint, so good work never looks like that.
//   - A point of a run that had ended before the import is looked up in the history.
//   - Any other fence has failed if its sync_file has an error status.
//
// A group that has passed a failed fence is tainted until its next epoch. The
// order of work across its channels is unknown, so all of it is suspect, except
// what was seen to have finished at a moment when the group had passed no failed
// fence. Each run keeps that point as its clean number. Fences beyond it count as
// failed too, which carries a failure down a chain of groups, or round a cycle.
//
// Nothing runs in the background. The ledger is brought up to date by the calls
// that need it, under one lock for all sessions.
type ledger struct {
	mu       lockorder.FenceLedger
	runs     []*run
	history  history
	fileInfo ioctl.SyncFileInfo // the argument of an ioctl that must not allocate
}

func (l *ledger) begin(caller backend.Caller, r *run) {
	l.mu.Lock(&caller.Held)
	defer l.mu.Unlock(&caller.Held)
	if l.history == nil {
		l.history = history{}
	}
	l.runs = append(l.runs, r)
}

// end takes the last reading of a run whose work has stopped. It makes no system
// call. The next resolve moves the run to the history.
func (l *ledger) end(caller backend.Caller, r *run) {
	l.mu.Lock(&caller.Held)
	defer l.mu.Unlock(&caller.Held)
	r.readFinished()
	r.readPassed()
	r.status = nil
}

// settle brings the whole ledger up to date.
func (l *ledger) settle(caller backend.Caller, asker *epoch) error {
	l.mu.Lock(&caller.Held)
	defer l.mu.Unlock(&caller.Held)
	return l.resolve(asker)
}

// finished returns how far a run has got. Unlike the Status itself, it may be used
// while the channel is being closed.
func (l *ledger) finished(caller backend.Caller, r *run) uint64 {
	l.mu.Lock(&caller.Held)
	defer l.mu.Unlock(&caller.Held)
	r.readFinished()
	return r.finished
}

// export notes that a fence is about to be made, and returns its point.
func (l *ledger) export(caller backend.Caller, r *run, number uint64) (abi.FencePoint, error) {
	l.mu.Lock(&caller.Held)
	defer l.mu.Unlock(&caller.Held)
	if r.status == nil {
		return abi.FencePoint{}, r.device.errStopped()
	}
	if err := l.update(r.epoch); err != nil {
		return abi.FencePoint{}, err
	}
	if r.finished > maxAge {
		number = max(number, r.finished-maxAge) // An older threshold would look pending.
	}
	r.exported = max(r.exported, number)
	point := r.pointOf(number)
	l.history.dropLapped(r.pointOf(r.exported))
	return point, nil
}

// watch leaves with the importer what is needed to judge a sync_file later. It names the
// producer of each point, if that is ours, in the condition with the same index.
func (l *ledger) watch(
	caller backend.Caller, importer *run, fd int, sequence uint64, points []abi.FencePoint, conditions []backend.Threshold,
) error {
	l.mu.Lock(&caller.Held)
	defer l.mu.Unlock(&caller.Held)
	if importer.status == nil {
		return importer.device.errStopped()
	}
	// This also frees the watches of a program that imports but never waits.
	if err := l.resolve(importer.epoch); err != nil {
		return err
	}
	pending := importer.watches.all()
	switch {
	case len(pending) > 0 && pending[len(pending)-1].sequence >= sequence:
		return errs.Bad("the import's sequence number is %d; it must be above %d",
			sequence, pending[len(pending)-1].sequence)
	case len(pending) >= maxWatches:
		return errs.New(errs.Resource,
			"the channel has not yet got past %d imported fences, which is the limit", maxWatches)
	}
	importer.epoch.hasImported.Store(true)

	// A sync_file that has signalled may have no points left, and still has a status.
	foreign := watch{sequence: sequence, syncFile: noFile}
	hasForeign := len(points) == 0
	for i, point := range points {
		w := watch{sequence: sequence, point: point, syncFile: noFile}
		w.producer, w.number = l.findProducer(point)
		switch {
		case w.producer != nil:
			conditions[i].Producer, conditions[i].Number = point.ID, w.number
			importer.watches.push(w)
		case l.history.contains(point):
			w.failure = errEnded
			importer.watches.push(w)
		default:
			foreign, hasForeign = w, true
		}
	}
	if !hasForeign {
		return nil
	}
	if err := l.watchForeign(importer, foreign, fd); err != nil {
		return errs.First(err, importer.forgetImport(sequence))
	}
	return nil
}

// findProducer returns the run that has exported a point, or nil.
func (l *ledger) findProducer(point abi.FencePoint) (*run, uint64) {
	for _, r := range l.runs {
		if number, ok := r.numberOf(point); ok {
			return r, number
		}
	}
	return nil, 0
}

// watchForeign keeps a descriptor only for a fence that is still pending.
func (l *ledger) watchForeign(importer *run, w watch, fd int) error {
	gate := importer.device.gate
	status, err := gate.SyncFileStatus(fd, &l.fileInfo)
	switch {
	case err != nil:
		return err
	case status > 0:
		return nil
	case status < 0:
		w.failure = linux.FenceFailure(status, nil)
	default:
		w.syncFile, err = gate.Dup(fd)
		if err != nil {
			return err
		}
	}
	importer.watches.push(w)
	return nil
}

func (l *ledger) cancel(caller backend.Caller, importer *run, sequence uint64) error {
	l.mu.Lock(&caller.Held)
	defer l.mu.Unlock(&caller.Held)
	return importer.forgetImport(sequence)
}

// forgetImport drops the newest watches, if they have this sequence number.
func (r *run) forgetImport(sequence uint64) (err error) {
	for {
		w, ok := r.watches.popNewest(sequence)
		if !ok {
			return err
		}
		err = errs.First(err, w.closeFile(r))
	}
}

// check returns the taint of an epoch.
func (l *ledger) check(caller backend.Caller, e *epoch) error {
	if !e.hasImported.Load() {
		return nil
	}
	l.mu.Lock(&caller.Held)
	defer l.mu.Unlock(&caller.Held)
	err := l.update(e)
	return errs.First(e.taint, err)
}
