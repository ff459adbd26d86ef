package control

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// PausedRun is a run whose view nothing is writing to, because its task is paused or has ended. Whoever has a PausedRun
// holds the workspace lock, or the run lock of a dead run, and keeps layers from being collected.
type PausedRun struct {
	Head *store.Head   // the workspace as of the latest record
	Made overlay.Stack // the layers of the checkpoints that were made during this pause

	workspace  project.Workspace
	box        sandbox.Sandbox  // nil if the run has ended
	torn       bool             // the run has ended, and the machine has gone down since
	onlyIfIdle bool             // the pause is to fail with sandbox.ErrNotIdle unless the task is idle
	dropsWork  bool             // the pause is for a command that throws work away
	recorder   *follow.Recorder // nil in a process that runs none of the commands
	active     *backend.Active
	open       *sandbox.OpenFiles // nil unless the task is under gVisor
	scan       *overlay.Scan      // nil until the view has been scanned as of Head
	narrow     *narrowing         // nil unless scans skip the directories that don't matter
	unwritten  []string           // the paths that the last updateView could not write
	clones     []string           // the git directories that lookForClones has found
	latest     int64              // the newest time in a stored listing; the task must not resume within that tick
}

// WhilePaused pauses the task of a running workspace, calls do, and resumes the task. s comes from WithSettled.
// recorder is nil in a process that runs none of the commands. WhilePaused returns ErrBusy if the sandbox is ending.
func WhilePaused(
	ctx context.Context, w project.Workspace, s Settled, recorder *follow.Recorder, do func(*PausedRun) error,
) error {
	return whilePaused(ctx, w, s, recorder, false, (*PausedRun).pauseBetweenSaves, do)
}

func (r *PausedRun) pauseAtOnce() (resume func(), _ error) {
	resume, err := r.box.Pause(r.onlyIfIdle)
	r.onlyIfIdle = false // pauseBetweenSaves may pause again
	if err == nil && r.Head.Run.Runtime == policy.GVisor {
		r.open, _ = r.box.OpenFiles() // without the list, any file that gVisor has open counts as in use
		r.active.UseOpenFiles(r.open)
	}
	return resume, err
}

// announce makes sure that the task's file watchers hear of what ws has written at some paths.
func (r *PausedRun) announce(paths []string) {
	if len(paths) > 0 && r.Head.Run.Runtime == policy.GVisor {
		_ = r.box.Announce(paths) // if the sandbox is gone, so are the watchers
	}
}

// whilePaused is WhilePaused with a choice of the moment at which the task is paused. onlyIfIdle is as for
// sandbox.Sandbox.Pause; follow.LongestIdleWait says what it is for.
func whilePaused(
	ctx context.Context, w project.Workspace, s Settled, recorder *follow.Recorder, onlyIfIdle bool,
	pause func(*PausedRun) (resume func(), _ error), do func(*PausedRun) error,
) error {
	if err := w.Folder().Leave(store.Touched); err != nil {
		return err
	}
	return w.Project.Store.KeepLayers(ctx, func() error {
		r := &PausedRun{workspace: w, box: s.Running, recorder: recorder, onlyIfIdle: onlyIfIdle}
		r.setHead(s.Head)
		resume, err := pause(r)
		if err == sandbox.ErrEnding {
			return ErrBusy
		}
		if err != nil {
			return explainSuspension(w, err)
		}
		defer resume()
		defer func() { fsx.WaitForTick(r.latest, w.Folder().Dir()) }()
		return do(r)
	})
}

// pauseBetweenSaves pauses the task. If the pause catches a program in the middle of a save, the task first goes on for
// a moment. A save in place empties the file, and a step made just then would deliver the empty file. So would a
// step between a new file's creation and its first write. An older empty file, such as a log, is not waited for.
func (r *PausedRun) pauseBetweenSaves() (resume func(), _ error) {
	const patience, longestSave = 300 * time.Millisecond, 3 * time.Second
	recently := time.Now().Add(-patience).UnixNano()
	for deadline := time.Now().Add(patience); ; r.scan = nil {
		resume, err := r.pauseAtOnce()
		if err != nil {
			return nil, err
		}
		scan, _ := r.Scan() // whoever needs the scan gets its error
		saving := slices.Collect(maps.Values(r.active.BeingSaved(scan)))
		saving = slices.AppendSeq(saving, maps.Values(r.active.StillOpen(scan.EmptySince(recently))))
		saving = slices.DeleteFunc(saving, func(file string) bool {
			return time.Since(time.Unix(0, fsx.Probe(file).Ctime)) > longestSave
		})
		if len(saving) == 0 || time.Now().After(deadline) {
			return resume, nil
		}
		resume()
		for len(inuse.Writers(saving)) > 0 && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
}

// explainSuspension turns sandbox.ErrNoAnswer into an error for the user, and returns any other error as it is.
func explainSuspension(w project.Workspace, err error) error {
	if err != sandbox.ErrNoAnswer {
		return err
	}
	return fault.New(fault.Running, "the sandbox of workspace %q is suspended", w.Name).
		Next("let it go on, with fg or kill -CONT")
}

// SkipClockWait lets the task resume without waiting for the clock that stamps files to pass the times in the run's
// listing. The caller must do that wait itself before anything writes to the view, or a write could go unnoticed.
func (r *PausedRun) SkipClockWait() { r.latest = 0 }

func (r *PausedRun) setHead(h *store.Head) {
	r.Head = h
	r.scan = nil
	r.active = backend.Open(r.workspace, h)
	r.active.UseOpenFiles(r.open)
	if r.recorder != nil {
		r.active.UseRecorder(r.recorder)
	}
}

// Scan returns what the task has written since the last checkpoint. The view is scanned only once for each Head.
func (r *PausedRun) Scan() (overlay.Scan, error) {
	if r.scan == nil {
		scan, err := r.active.Scan(r.torn, r.skipping())
		if err != nil {
			return scan, err
		}
		r.scan = &scan
	}
	return *r.scan, nil
}

// record stores an event that gives the workspace a new head, and makes that head r.Head.
func (r *PausedRun) record(ctx context.Context, e store.Event) error {
	return r.workspace.Project.Store.UpdatePatiently(context.WithoutCancel(ctx), func(l *store.Ledger) error {
		err := l.Record(e)
		if err == nil {
			r.setHead(l.Head(r.workspace.Name))
		}
		return err
	})
}

// withListing stores a listing of the view, and returns a copy of r.Head that names it, for the next record.
func (r *PausedRun) withListing(listing overlay.Listing) (next *store.Head, err error) {
	next = r.Head.Going()
	if !next.Run.HasListing() {
		next.Run.Phase = store.Listed
		next.Run.Lowers = r.Head.Mounted()
	}
	r.latest = max(r.latest, listing.Latest())
	next.Run.Listing, err = r.active.KeepListing(listing)
	return next, err
}

// changeHead makes a checkpoint, lets do change the workspace as if it were at rest, and updates the view with the
// result.
func (r *PausedRun) changeHead(ctx context.Context, do func(*store.Head) error) error {
	w := r.workspace
	scan, _ := r.Scan() // the checkpoint gets its error
	saving := slices.Collect(maps.Keys(r.active.BeingSaved(scan)))
	if _, err := r.Checkpoint(ctx, checkpointCommand(r.workspace, ""), false); err != nil {
		return checkpointError(err)
	}
	if err := w.Folder().Leave(store.MayLag); err != nil {
		return err
	}
	atRest := r.Head.With(r.Head.Stack)
	atRest.BeingSaved = saving
	failure := do(atRest)
	ctx = context.WithoutCancel(ctx)
	s, err := read(ctx, w)
	if err == nil {
		r.setHead(s.Head)
		err = r.updateView(ctx, nil, passesGit)
	}
	if err != nil {
		// What was done stands, and the exit status says so.
		w.Project.Notify("the running task does not see the result yet, and ws will keep trying: " + err.Error())
	}
	return failure
}
