//go:build linux

package session

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/catchup"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/follow"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/inuse"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/snapshot"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/secrets"
	"github.com/ws/ws/text"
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

// liveRun is a run whose view nothing is writing to. Its holder has the workspace's turn.
type liveRun struct {
	workspace project.Workspace
	box       sandbox.Sandbox // nil if the run has ended
	torn      bool            // and the machine has gone down since
	witness   *follow.Witness // nil in a process that has none

	head    *store.Head
	active  *snapshot.Active
	scan    *overlay.Scan // nil until the view has been scanned as of head
	unshown []string      // the paths that the last realign could not write
	made    overlay.Stack // the layers of the checkpoints that it has made
	latest  int64         // the task must not go on within this tick of the file clock
}

// paused calls do while the task of a running workspace is paused. It returns errBusy if that is ending.
func paused(
	ctx context.Context, w project.Workspace, s standing, witness *follow.Witness, do func(*liveRun) error,
) error {
	return pausedBy(ctx, w, s, witness, (*liveRun).pauseBetweenSaves, do)
}

func (r *liveRun) pauseAtOnce() (resume func(), _ error) { return r.box.Pause() }

func pausedBy(
	ctx context.Context, w project.Workspace, s standing, witness *follow.Witness,
	pause func(*liveRun) (resume func(), _ error), do func(*liveRun) error,
) error {
	if err := w.Live().Leave(store.Touched); err != nil {
		return err
	}
	return w.Project.Store.Pin(ctx, func() error {
		r := &liveRun{workspace: w, box: s.running, witness: witness}
		r.use(s.head)
		resume, err := pause(r)
		if err == sandbox.ErrEnding {
			return errBusy
		}
		if err != nil {
			return explainSuspension(w, err)
		}
		defer resume()
		defer func() { fsx.WaitForTick(r.latest, w.Live().Dir()) }()
		return do(r)
	})
}

// pauseBetweenSaves pauses the task. If that catches a program in the middle of a save, the task goes on for a moment
// first. A save in place empties the file, and a step with that would deliver the empty file.
func (r *liveRun) pauseBetweenSaves() (resume func(), _ error) {
	const patience, longestSave = 300 * time.Millisecond, 3 * time.Second
	for deadline := time.Now().Add(patience); ; r.scan = nil {
		resume, err := r.box.Pause()
		if err != nil {
			return nil, err
		}
		scan, _ := r.scanned() // whoever needs the scan gets its error
		saving := slices.Collect(maps.Values(r.active.BeingSaved(scan)))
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

func explainSuspension(w project.Workspace, err error) error {
	if err != sandbox.ErrNoAnswer {
		return err
	}
	return fault.New(fault.Running, "the sandbox of workspace %q is suspended", w.Name).
		Next("let it go on, with fg or kill -CONT")
}

func (r *liveRun) use(h *store.Head) {
	r.head = h
	r.scan = nil
	r.active = snapshot.Open(r.workspace, h)
	if r.witness != nil {
		r.active.UseWitness(r.witness)
	}
}

func (r *liveRun) scanned() (overlay.Scan, error) {
	if r.scan == nil {
		scan, err := r.active.Scan(r.torn)
		if err != nil {
			return scan, err
		}
		r.scan = &scan
	}
	return *r.scan, nil
}

// record stores an event that gives the workspace a head, and goes on from that.
func (r *liveRun) record(ctx context.Context, e store.Event) error {
	return r.workspace.Project.Store.UpdatePatiently(context.WithoutCancel(ctx), func(l *store.Ledger) error {
		err := l.Record(e)
		if err == nil {
			r.use(l.Head(r.workspace.Name))
		}
		return err
	})
}

// going returns the head for the next record, in which the view is as a listing has it.
func (r *liveRun) going(listing overlay.Listing) (next *store.Head, err error) {
	next = r.head.Going()
	if !next.Run.IsLive() {
		next.Run.Phase = store.Listed
		next.Run.Lowers = r.head.Mounted()
	}
	r.latest = max(r.latest, listing.Latest())
	next.Run.Listing, err = r.active.KeepListing(listing)
	return next, err
}

// checkpoint seals what has changed since the last one. It is a step, named after
// command, if something has or if always is set. It returns that step's number, or 0.
func (r *liveRun) checkpoint(ctx context.Context, command store.Command, always bool) (step int, _ error) {
	scan, err := r.scanned()
	if err != nil {
		return 0, err
	}
	ended := r.box == nil
	if len(scan.Changed()) == 0 && r.head.Run.IsLive() && !always && !ended {
		return 0, nil
	}
	made, err := r.active.Checkpoint(scan, ended, r.torn)
	if err != nil {
		return 0, err
	}
	next := r.head.Going()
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
	name := r.workspace.Name
	var event store.Event = store.Set{Workspace: name, Head: next}
	if always || slices.ContainsFunc(entries, func(e overlay.Entry) bool { return !e.Unchanged() }) {
		event = store.Stepped{Workspace: name, Head: next, Command: command, Layer: layer, Entries: entries}
		step = next.Step + 1
	}
	sealed := r.active
	if err := r.record(ctx, event); err != nil {
		return 0, err
	}
	if layer.ID != "" {
		sealed.DropLooks()
		r.made = append(r.made, layer)
	}
	return step, nil
}

// stack puts a checkpoint's layers on a head.
func (r *liveRun) stack(ctx context.Context, h *store.Head, made snapshot.Sealed) (err error) {
	layers := r.workspace.Project.Store.Layers
	if len(h.Stack) == 0 && made.Layer.ID != "" {
		h.Base = BaseOf(r.workspace.Project.Repo().Head())
	}
	if err := addStep(ctx, r.workspace, h, r.active, made); err != nil {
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
func (r *liveRun) act(ctx context.Context, do func(*store.Head) error) error {
	w := r.workspace
	scan, _ := r.scanned() // the checkpoint gets its error
	saving := slices.Collect(maps.Keys(r.active.BeingSaved(scan)))
	if _, err := r.checkpoint(ctx, store.OwnCommand("checkpoint"), false); err != nil {
		return checkpointError(err)
	}
	if err := w.Live().Leave(store.MayLag); err != nil {
		return err
	}
	atRest := r.head.With(r.head.Stack)
	atRest.BeingSaved = saving
	failure := do(atRest)
	ctx = context.WithoutCancel(ctx)
	s, err := read(ctx, w)
	if err == nil {
		r.use(s.head)
		err = r.realign(ctx, nil, passesGit)
	}
	if err != nil {
		// What was done stands, and the exit status says so.
		w.Project.Notify("the running task does not see the result yet, and ws will keep trying: " + err.Error())
	}
	return failure
}

func checkpointError(err error) error {
	if _, explained := errors.AsType[*fault.Error](err); explained || err == errBusy {
		return err
	}
	return fault.New(fault.Failed, "no checkpoint was made, and the task goes on: %w", err).
		Next("remove the cause and try again; if the disk is full, ws gc may free some of it")
}

// finish seals a live run that has ended, as a step named after command unless quiet and nothing has changed.
func (r *liveRun) finish(ctx context.Context, command store.Command, quiet bool) (step int, err error) {
	w := r.workspace
	if r.head.Run.Phase != store.Drained {
		if err := wayOf(r.head.Run).runtime.Mend(w.Live().Control()); err != nil {
			return 0, err
		}
		step, err = r.checkpoint(ctx, command, !quiet)
	}
	if err == nil {
		err = r.active.Drain()
	}
	if err != nil {
		return 0, err
	}
	last := r.head.With(r.head.Stack)
	last.CatchUp = r.head.CatchUp
	last.Git = r.head.Git
	if last.Step == 0 && len(last.Stack) == 0 {
		last = nil
	}
	return step, w.Project.Store.UpdatePatiently(ctx, func(l *store.Ledger) error {
		return l.Record(store.Set{Workspace: w.Name, Head: last})
	})
}

// longestLabel bounds what a checkpoint's label, which a task may choose, adds to the journal.
const longestLabel = 1000

// Checkpoint durably seals what a running task has changed so far, and returns the
// new step's number. That is 0 if nothing has changed, or if no task is running.
func Checkpoint(ctx context.Context, w project.Workspace, label string) (step int, running bool, _ error) {
	follow.Hurry(ctx, w, follow.Watched)
	return checkpoint(ctx, w, label, nil)
}

func checkpoint(
	ctx context.Context, w project.Workspace, label string, witness *follow.Witness,
) (step int, running bool, _ error) {
	if !w.Project.Store.Known() {
		return 0, false, nil
	}
	command := store.OwnCommand("checkpoint")
	label = secrets.Mask(label)
	if len(label) > longestLabel {
		label = strings.ToValidUTF8(label[:longestLabel], "") + "…"
	}
	command.Label = text.Raw(label)
	err := settled(ctx, w, func(s standing) error {
		running = s.running != nil
		if !running {
			return nil
		}
		return paused(ctx, w, s, witness, func(r *liveRun) (err error) {
			step, err = r.checkpoint(ctx, command, false)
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
