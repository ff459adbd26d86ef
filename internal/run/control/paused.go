package control

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// A run becomes live when it first has a checkpoint, or when ws first writes into its view.
// From then on its record names a listing of the view's files, and all that is asked of the view
// is what has changed since that. Any ws process can do this, with the workspace's turn:
//
//	pause        no process of the task runs, so the files are those of one instant
//	checkpoint   what has changed is copied into a layer, and is a step
//	(act)        an apply, a rewind or the like changes the head, as it would at rest
//	realign      the view is written to wherever it differs from the head and the real files
//
// If that process dies, the sandbox resumes by itself. It has noted each write beforehand, so none
// counts as the task's own change; and if it had changed the head, a note has the task's ws finish the rest.
// store.Phase names the conditions that a view can be in.

// PausedRun is a run whose view nothing is writing to. Its holder has the workspace's turn.
type PausedRun struct {
	Workspace project.Workspace
	Box       sandbox.Sandbox  // nil if the run has ended
	torn      bool             // and the machine has gone down since
	Recorder  *follow.Recorder // nil in a process that has none

	Head    *store.Head
	Active  *backend.Active
	scan    *overlay.Scan // nil until the view has been scanned as of head
	unshown []string      // the paths that the last realign could not write
	Made    overlay.Stack // the layers of the checkpoints that it has made
	Latest  int64         // the task must not go on within this tick of the file clock
}

// WhilePaused calls do while the task of a running workspace is paused. It returns errBusy if that is ending.
func WhilePaused(
	ctx context.Context, w project.Workspace, s Found, recorder *follow.Recorder, do func(*PausedRun) error,
) error {
	return WhilePausedBy(ctx, w, s, recorder, (*PausedRun).pauseBetweenSaves, do)
}

func (r *PausedRun) PauseAtOnce() (resume func(), _ error) { return r.Box.Pause() }

func WhilePausedBy(
	ctx context.Context, w project.Workspace, s Found, recorder *follow.Recorder,
	pause func(*PausedRun) (resume func(), _ error), do func(*PausedRun) error,
) error {
	if err := w.Folder().Leave(store.Touched); err != nil {
		return err
	}
	return w.Project.Store.KeepLayers(ctx, func() error {
		r := &PausedRun{Workspace: w, Box: s.Running, Recorder: recorder}
		r.SetHead(s.Head)
		resume, err := pause(r)
		if err == sandbox.ErrEnding {
			return ErrBusy
		}
		if err != nil {
			return ExplainSuspension(w, err)
		}
		defer resume()
		defer func() { fsx.WaitForTick(r.Latest, w.Folder().Dir()) }()
		return do(r)
	})
}

// pauseBetweenSaves pauses the task. If that catches a program in the middle of a save, the task goes on for a moment
// first. A save in place empties the file, and a step with that would deliver the empty file.
func (r *PausedRun) pauseBetweenSaves() (resume func(), _ error) {
	const patience, longestSave = 300 * time.Millisecond, 3 * time.Second
	for deadline := time.Now().Add(patience); ; r.scan = nil {
		resume, err := r.Box.Pause()
		if err != nil {
			return nil, err
		}
		scan, _ := r.Scanned() // whoever needs the scan gets its error
		saving := slices.Collect(maps.Values(r.Active.BeingSaved(scan)))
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

func ExplainSuspension(w project.Workspace, err error) error {
	if err != sandbox.ErrNoAnswer {
		return err
	}
	return fault.New(fault.Running, "the sandbox of workspace %q is suspended", w.Name).
		Next("let it go on, with fg or kill -CONT")
}

func (r *PausedRun) SetHead(h *store.Head) {
	r.Head = h
	r.scan = nil
	r.Active = backend.Open(r.Workspace, h)
	if r.Recorder != nil {
		r.Active.UseRecorder(r.Recorder)
	}
}

func (r *PausedRun) Scanned() (overlay.Scan, error) {
	if r.scan == nil {
		scan, err := r.Active.Scan(r.torn)
		if err != nil {
			return scan, err
		}
		r.scan = &scan
	}
	return *r.scan, nil
}

// record stores an event that gives the workspace a head, and goes on from that.
func (r *PausedRun) record(ctx context.Context, e store.Event) error {
	return r.Workspace.Project.Store.UpdatePatiently(context.WithoutCancel(ctx), func(l *store.Ledger) error {
		err := l.Record(e)
		if err == nil {
			r.SetHead(l.Head(r.Workspace.Name))
		}
		return err
	})
}

// going returns the head for the next record, in which the view is as a listing has it.
func (r *PausedRun) going(listing overlay.Listing) (next *store.Head, err error) {
	next = r.Head.Going()
	if !next.Run.HasListing() {
		next.Run.Phase = store.Listed
		next.Run.Lowers = r.Head.Mounted()
	}
	r.Latest = max(r.Latest, listing.Latest())
	next.Run.Listing, err = r.Active.KeepListing(listing)
	return next, err
}

// CheckpointWith seals what has changed since the last one. It is a step, named after
// command, if something has or if always is set. It returns that step's number, or 0.
func (r *PausedRun) Checkpoint(ctx context.Context, command store.Command, always bool) (step int, _ error) {
	scan, err := r.Scanned()
	if err != nil {
		return 0, err
	}
	ended := r.Box == nil
	if len(scan.Changed()) == 0 && r.Head.Run.HasListing() && !always && !ended {
		return 0, nil
	}
	made, err := r.Active.Checkpoint(scan, ended, r.torn)
	if err != nil {
		return 0, err
	}
	next := r.Head.Going()
	if !ended {
		next, err = r.going(scan.Listing)
	}
	layer, entries := made.Layer, made.Entries
	if err == nil {
		err = r.stack(ctx, next, made)
	}
	if err == nil && ended {
		next.Run.Phase = store.Drained
	}
	if err != nil {
		return 0, err
	}
	name := r.Workspace.Name
	var event store.Event = store.Set{Workspace: name, Head: next}
	if always || slices.ContainsFunc(entries, func(e overlay.Entry) bool { return !e.Unchanged() }) {
		event = store.Stepped{Workspace: name, Head: next, Command: command, Layer: layer, Entries: entries}
		step = next.Step + 1
	}
	sealed := r.Active
	if err := r.record(ctx, event); err != nil {
		return 0, err
	}
	if layer.ID != "" {
		sealed.DropSeenBases()
		r.Made = append(r.Made, layer)
	}
	return step, nil
}

// stack puts a checkpoint's layers on a head.
func (r *PausedRun) stack(ctx context.Context, h *store.Head, made backend.Sealed) (err error) {
	layers := r.Workspace.Project.Store.Layers
	if len(h.Stack) == 0 && made.Layer.ID != "" {
		h.Base = BaseOf(r.Workspace.Project.Repo().HEAD())
	}
	if err := addStep(ctx, r.Workspace, h, r.Active, made); err != nil {
		return err
	}
	if h.Run.Phase == store.Behind {
		h.Git = gitdir.Stored{} // such a head has no git layers of its own
		h.Run.Shown = slices.Concat(h.Run.Shown, made.Git.Layers())
	}
	if made.Layer.ID == "" {
		return nil
	}
	if h.Run.Phase == store.Behind {
		h.Run.Shown = append(h.Run.Shown, made.Layer)
	}
	h.Stack, err = layers.Squash(h.Stack)
	if err == nil && len(h.CatchUp) > 0 {
		h.CatchUp, err = catchup.Remainder(layers, h.Stack, h.CatchUp, made.Entries)
	}
	return err
}

// act lets do change the workspace as if it were at rest, and has the task see the result.
func (r *PausedRun) act(ctx context.Context, do func(*store.Head) error) error {
	w := r.Workspace
	scan, _ := r.Scanned() // the checkpoint gets its error
	saving := slices.Collect(maps.Keys(r.Active.BeingSaved(scan)))
	if _, err := r.Checkpoint(ctx, store.OwnCommand("checkpoint"), false); err != nil {
		return checkpointError(err)
	}
	if err := w.Folder().Leave(store.MayLag); err != nil {
		return err
	}
	atRest := r.Head.With(r.Head.Stack)
	atRest.BeingSaved = saving
	failure := do(atRest)
	ctx = context.WithoutCancel(ctx)
	s, err := Read(ctx, w)
	if err == nil {
		r.SetHead(s.Head)
		err = r.realign(ctx, nil, passesGit)
	}
	if err != nil {
		// What was done stands, and the exit status says so.
		w.Project.Notify("the running task does not see the result yet, and ws will keep trying: " + err.Error())
	}
	return failure
}

func checkpointError(err error) error {
	if _, explained := errors.AsType[*fault.Error](err); explained || err == ErrBusy {
		return err
	}
	return fault.New(fault.Failed, "no checkpoint was made, and the task goes on: %w", err).
		Next("remove the cause and try again; if the disk is full, ws gc may free some of it")
}

// Finish seals a live run that has ended, as a step named after command unless quiet and nothing has changed.
func (r *PausedRun) Finish(ctx context.Context, command store.Command, quiet bool) (step int, err error) {
	w := r.Workspace
	if r.Head.Run.Phase != store.Drained {
		if err := IsolationOf(r.Head.Run).Runtime.Mend(w.Folder().Control()); err != nil {
			return 0, err
		}
		step, err = r.Checkpoint(ctx, command, !quiet)
	}
	if err == nil {
		err = r.Active.Drain()
	}
	if err != nil {
		return 0, err
	}
	last := r.Head.With(r.Head.Stack)
	last.CatchUp = r.Head.CatchUp
	last.Git = r.Head.Git
	if last.Step == 0 && len(last.Stack) == 0 {
		last = nil
	}
	return step, w.Project.Store.UpdatePatiently(ctx, func(l *store.Ledger) error {
		return l.Record(store.Set{Workspace: w.Name, Head: last})
	})
}

// LongestLabel bounds what a checkpoint's label, which a task may choose, adds to the journal.
const LongestLabel = 1000

// Checkpoint durably seals what a running task has changed so far, and returns the
// new step's number. That is 0 if nothing has changed, or if no task is running.
func Checkpoint(ctx context.Context, w project.Workspace, label string) (step int, running bool, _ error) {
	follow.Flush(ctx, w, follow.Watched)
	return CheckpointWith(ctx, w, label, nil)
}

func CheckpointWith(
	ctx context.Context, w project.Workspace, label string, recorder *follow.Recorder,
) (step int, running bool, _ error) {
	if !w.Project.Store.Known() {
		return 0, false, nil
	}
	command := store.OwnCommand("checkpoint")
	label = secrets.Mask(label)
	if len(label) > LongestLabel {
		label = strings.ToValidUTF8(label[:LongestLabel], "") + "…"
	}
	command.Label = text.Raw(label)
	err := WithSettled(ctx, w, func(s Found) error {
		running = s.Running != nil
		if !running {
			return nil
		}
		return WhilePaused(ctx, w, s, recorder, func(r *PausedRun) (err error) {
			step, err = r.Checkpoint(ctx, command, false)
			return err
		})
	})
	if err == nil {
		err = w.Project.Store.Persist(ctx, w.Name)
	}
	if err != nil {
		return 0, running, checkpointError(err)
	}
	return step, running, nil
}
