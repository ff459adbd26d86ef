package session

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// catchUp gives t.head layers that are known to be whole, and that show what applying the workspace would give. last is
// the head as it was recorded, or nil. With optimistic, catchUp may reuse the previous catch-up unchecked, and
// checkCatchUp must then say whether that will do.
func (t *task) catchUp(ctx context.Context, last *store.Head, v visibility.View, optimistic bool) error {
	s, h := t.project.Store, t.head
	h.Boot = s.Boot()
	request := control.CatchUpRequest(t.workspace, h, t.settingsHash())
	request.Hidden = v.Concealed
	if h.WithoutLogins {
		request.Clones = v.Clones()
	}
	if last != nil && !last.Boot.Differs(h.Boot) {
		request.Last = last.CatchUp
		request.Git = last.Git
	} else if err := s.Layers.Verify(h.Stack); err != nil {
		return err // a task that built on a torn file would seal the damage in, with a hash that fits
	} else if h.Ground.Verify(s.Layers) != nil {
		t.notifyOnce("the machine went down before ws had stored your files as the workspace had them; it gets today's")
		request.Ground = ground.Ground{}
	}
	if request.Git.Fits != "" && !t.wantsSnapshot(v) {
		request.Git = gitdir.Stored{} // its index describes a snapshot's files
	}
	if result, fits := t.previousCatchUp(request, optimistic); fits {
		t.useCatchUp(result)
		return nil
	}
	t.memoCheck.stop()
	return s.KeepLayers(ctx, func() error {
		result, err := t.viewLayers(ctx, request)
		if err != nil {
			return err
		}
		t.useCatchUp(result)
		isSame := slices.Equal(h.Stack, request.Stack) && slices.Equal(h.CatchUp, request.Last) &&
			h.Git.Same(request.Git) && h.Ground.Same(request.Ground)
		if isSame || last == nil && t.keepsLayers {
			return nil
		}
		// The head is recorded at once to keep its layers: a long copy may come before the run's own record, and a
		// collection can't wait for that.
		return s.Update(ctx, func(l *store.Ledger) error {
			err := l.Record(store.Set{Workspace: t.workspace.Name, Head: h})
			if err == nil {
				h.Since = l.Head(t.workspace.Name).Since
			}
			return err
		})
	})
}

// previousCatchUp returns the layers that the last run had, and whether they will do. With optimistic, it leaves the
// slow part of that check to checkCatchUp.
func (t *task) previousCatchUp(request catchup.Request, optimistic bool) (result catchup.Result, fits bool) {
	if len(request.Stack) == 0 {
		t.memoCheck.stop()
		_ = fsx.Disk.Remove(request.Memo) // if an apply has left a memo, each run would check it for nothing
		result.Git = request.Git
		request.Git.Others = nil // without changes, only the request says which repositories to freeze
		result.Frozen, fits = request.StillFrozen()
		return result, fits
	}
	if !optimistic {
		return result, false
	}
	previous := t.memoCheck.previous()
	result, fits = previous.For(request)
	if fits {
		t.catchUpHolds = previous.Holds
	}
	return result, fits
}

func (t *task) useCatchUp(result catchup.Result) {
	h := t.head
	if len(h.Stack) == 0 {
		h.Base = control.BaseOf(result.Frozen.Head)
	}
	h.Stack = result.Stack
	h.CatchUp = result.CatchUp
	h.Git = result.Git
	h.Ground = result.Ground
	if h.Branch == nil { // a branch is not meant to see the user's checkout, wherever that has gone
		t.conflicts = result.Conflicts
	}
	if operation := result.Frozen.Operation; operation != "" && !store.IsInternal(t.workspace.Name) {
		t.notifyOnce("your " + operation + " is half done; the task sees its files as edits that are not staged")
	}
}

// errOutdated means that the project has changed since the catch-up that a sandbox was set up with.
var errOutdated = errors.New("the view is out of date")

// checkCatchUp finishes the check of a catch-up that was reused optimistically. It returns errOutdated if the project
// has changed.
func (t *task) checkCatchUp() error {
	holds := t.catchUpHolds
	t.catchUpHolds = nil
	if holds != nil && !holds() {
		return errOutdated
	}
	return nil
}

func (t *task) viewLayers(ctx context.Context, request catchup.Request) (catchup.Result, error) {
	if store.IsCheck(t.workspace.Name) {
		return catchup.AsItIs(ctx, request)
	}
	result, err := catchup.Make(ctx, request)
	if errors.Is(err, fs.ErrPermission) {
		return result, fault.New(fault.Failed, "workspace %q can't catch up with the project: %w",
			t.workspace.Name, err).
			Next("make that readable, or drop its pending change with: ws discard%s PATH", t.workspace.Flag())
	}
	return result, err
}

// memoCheck compares the memo of a workspace's previous catch-up with the real project, in the background.
// That takes a stat for each pending file, so it begins before the journal says whether it is needed.
// The zero value has not begun.
type memoCheck struct {
	began     time.Time
	fileClock int64 // the clock that stamps files, read at the same moment; it may be a little behind
	previous  func() catchup.Previous
	cancel    func()
}

// begin starts the check, in place of any earlier one.
func (c *memoCheck) begin(ctx context.Context, w project.Workspace) {
	c.stop()
	ctx, c.cancel = context.WithCancel(ctx)
	previous := sync.OnceValue(func() catchup.Previous { return catchup.Recall(ctx, w.Folder().Memo()) })
	c.previous = previous
	c.began = time.Now()
	c.fileClock = fsx.AdvanceFileClock(w.Project.OwnDirs()...)
	go func() { previous().Holds() }()
}

// renew begins the check again, unless the check is recent and began after the journal's last record. A check misses
// later edits, and a run does not follow those at once.
func (c *memoCheck) renew(ctx context.Context, w project.Workspace, lastRecord time.Time) {
	const recent = 100 * time.Millisecond // more passes only if the command has waited for the workspace lock
	if c.began.Before(lastRecord) || time.Since(c.began) > recent {
		c.begin(ctx, w)
	}
}

// stop ends a check that turns out not to be needed.
func (c *memoCheck) stop() {
	if c.cancel != nil {
		c.cancel()
	}
	*c = memoCheck{}
}
