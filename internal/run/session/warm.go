package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// WarmSandbox keeps a workspace's sandbox between commands, which then start at once and find the kernel's caches warm.
//
// A warm sandbox is only a cache. It is used again only if a new sandbox would show the same, and so it is ended when:
//
//	any file in the project has changed     the watcher is asked before each command
//	a pending file outside it has changed   its ctime tells; the other overlays are refreshed each time
//	the settings or what is hidden differ   they are worked out each time
//	a limit was passed, or a step failed
//	any other ws has a use for the workspace
type WarmSandbox struct {
	workspace project.Workspace
	watch     *ProjectWatch

	mu        sync.Mutex
	isWatched bool // as of the last takeChanges
	closed    bool
	kept      *kept // nil if there is no sandbox
	timer     *time.Timer
}

// kept is the sandbox that a WarmSandbox holds, and what its view was made from.
type kept struct {
	box   sandbox.Sandbox
	run   string
	began int64
	// beganInProject is began by the project's own clock, which may be finer.
	beganInProject int64
	settings       string
	surroundings   string
	listing        string // the run's listing as of the last command's step
	// outside has a key for each file outside the project that the view has its own version of. The value says whether
	// a real file was there.
	outside map[string]bool
	// unwatched holds the real files that steps have changed since the last command, for watchFiles.
	unwatched  []string
	isWatching bool  // watchFiles has added the files that the sandbox started with
	latest     int64 // the time of the last change in listing
	answers    gitcmd.Answers
	stale      bool // the next command must get a new sandbox
}

// longestIdle is how long an unused sandbox and its watches are kept. The sandbox's mounts keep their filesystems busy.
const longestIdle = 5 * time.Minute

// NewWarmSandbox returns a WarmSandbox for a workspace. The first command starts the sandbox. The caller must call
// Close.
func NewWarmSandbox(w project.Workspace, watch *ProjectWatch) *WarmSandbox {
	warm := &WarmSandbox{workspace: w, watch: watch}
	warm.timer = time.AfterFunc(longestIdle, warm.release)
	return warm
}

// Close lets the sandbox end. Commands that are running in it go on.
func (warm *WarmSandbox) Close() {
	warm.mu.Lock()
	warm.closed = true
	warm.mu.Unlock()
	warm.timer.Stop()
	warm.release()
}

// release gives up the sandbox and the watches. The next command, if there is one, starts afresh.
func (warm *WarmSandbox) release() {
	warm.mu.Lock()
	had := warm.kept != nil
	warm.dropKept()
	warm.watch.leave(warm)
	warm.mu.Unlock()
	if had {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		// Settling seals the run. If that fails, the next command does it.
		_ = control.WithSettled(ctx, warm.workspace, func(control.Settled) error { return nil })
	}
}

func (warm *WarmSandbox) dropKept() {
	if warm.kept != nil {
		warm.kept.box.Close()
		warm.kept = nil
	}
}

// enter is task.enter for a command that uses the warm sandbox. It calls know with the settled workspace.
func (warm *WarmSandbox) enter(ctx context.Context, t *task, know func(control.Settled)) error {
	w := t.workspace
	warm.mu.Lock()
	if warm.kept != nil {
		w.KeepWarm = warm.kept.run
	}
	warm.mu.Unlock()
	surroundings := sync.OnceValue(func() string { return visibility.Surroundings(t.project, t.policy) })
	go surroundings() // while the journal is read, and the view is refreshed
	return control.WithSettled(ctx, w, func(s control.Settled) error {
		know(s)
		warm.mu.Lock()
		defer warm.mu.Unlock()
		warm.timer.Reset(longestIdle)
		err := warm.startOrJoin(ctx, t, s, surroundings)
		if err != nil {
			t.detach()
		}
		return err
	})
}

// startOrJoin puts the command in a new sandbox, in the running one or in the kept one. It returns control.ErrBusy
// after ending an idle sandbox that will not do. The caller holds the workspace lock.
func (warm *WarmSandbox) startOrJoin(
	ctx context.Context, t *task, s control.Settled, surroundings func() string,
) error {
	asked := fsx.FileClock()
	changed := warm.takeChanges()
	if warm.kept != nil && s.Running != nil && (len(changed) == 0 || !control.IsIdle(t.workspace, s.Head)) {
		changed = append(changed, warm.watchFiles(s.Head)...)
	}
	isFresh := len(changed) == 0 && (s.Running == nil || s.Running.Refresh(t.project.OwnDirs()...) == nil)
	if warm.kept != nil && !(isFresh && warm.kept.serves(t.settingsHash(), surroundings())) {
		warm.kept.stale = true
	}
	switch {
	case s.Running == nil:
		return warm.start(ctx, t, s, surroundings())
	case !control.IsIdle(t.workspace, s.Head):
		return warm.joinRefreshed(ctx, t, s, changed)
	case warm.kept != nil && !warm.kept.stale && warm.kept.isAsLeft(s.Head.Run):
		return warm.reuse(ctx, t, s, asked)
	}
	_ = s.Running.Retire() // the sandbox may be ending already
	return control.ErrBusy
}

// isAsLeft reports whether run is the kept one, and no other ws has worked in it since the last command.
func (c *kept) isAsLeft(run *store.Run) bool {
	return c.run == run.ID && c.listing == run.Listing && run.Phase != store.Behind
}

// takeChanges returns the paths that the user has changed in the project since the last call. If it can't tell, it
// returns the project's top directories.
func (warm *WarmSandbox) takeChanges() (changed []string) {
	if warm.closed {
		warm.isWatched = false
		return warm.workspace.Project.OwnDirs()
	}
	changed, warm.isWatched = warm.watch.take(warm)
	return changed
}

// watchFiles has the project's watch cover each real file that the kept sandbox has its own version of: a snapshot's
// copy, or a pending change. It returns those of the files that have changed since the sandbox began. If it can't tell,
// it returns the project's top directories.
func (warm *WarmSandbox) watchFiles(h *store.Head) (changed []string) {
	c, p := warm.kept, warm.workspace.Project
	if !c.isWatching {
		copied, copiedErr := h.Ground.Copied(p.Store.Layers)
		pending, pendingErr := p.Store.Layers.Fold(h.CaughtUp())
		if copiedErr != nil || pendingErr != nil {
			return p.OwnDirs()
		}
		c.unwatched = slices.Concat(c.unwatched, copied, changedRealFiles(p, pending))
		c.isWatching = true
	}
	changed = warm.watch.addFiles(c.unwatched, c.beganInProject)
	c.unwatched = nil
	return changed
}

// changedRealFiles returns the paths of the entries that change a real file of the project.
func changedRealFiles(p *project.Project, entries []overlay.Entry) (paths []string) {
	for _, e := range entries {
		if e.Before.Mode.IsRegular() && !e.IsGitPart() && fsx.Beneath(e.Path, p.Root) {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// serves reports whether a new sandbox would be the same as the kept one, apart from the project's files.
func (c *kept) serves(settings, surroundings string) bool {
	for path, existed := range c.outside {
		if real := fsx.Probe(path); real.Exists() != existed || real.Ctime >= c.began {
			return false
		}
	}
	return c.settings == settings && c.surroundings == surroundings
}

// start starts a sandbox for the command, and keeps the sandbox if the command's settings allow that.
func (warm *WarmSandbox) start(ctx context.Context, t *task, s control.Settled, surroundings string) error {
	warm.dropKept()
	began := fsx.FileClock()
	beganInProject := fsx.AdvanceFileClock(t.project.Root)
	t.early = &earlyLaunch{}
	// Under other profiles, only the sockets that are there at the start are covered.
	t.wantsWarm = warm.isWatched && t.policy.Strict() && t.policy.Agent == "" && !t.command.Foreground
	if err := t.start(ctx, s); err != nil || !t.head.Run.Warm {
		return err
	}
	warm.kept = &kept{
		box:            t.box,
		run:            t.head.Run.ID,
		began:          began,
		beganInProject: beganInProject,
		settings:       t.settingsHash(),
		surroundings:   surroundings,
		outside:        map[string]bool{},
		stale:          len(t.conflicts) > 0, // only a new catch-up can tell when the conflicts are gone
	}
	t.box = nil // the WarmSandbox keeps the first connection, and every command joins
	t.detach()
	if slices.ContainsFunc(t.head.CaughtUp(), func(l overlay.Layer) bool { return l.Outside }) {
		entries, err := t.project.Store.Layers.Files(t.head.CaughtUp())
		if err != nil {
			return err
		}
		for _, e := range entries {
			if !e.After.Mode.IsDir() && !fsx.WithinAny(e.Path, t.project.OwnDirs()) {
				warm.kept.outside[e.Path] = fsx.Probe(e.Path).Exists()
			}
		}
	}
	h, err := control.ReadHead(ctx, t.workspace)
	if err != nil {
		return err
	}
	return t.join(ctx, h, 0)
}

// reuse joins the command to the kept sandbox. The project is known to be as that sandbox saw it, up to the instant
// unchangedUntil.
func (warm *WarmSandbox) reuse(ctx context.Context, t *task, s control.Settled, unchangedUntil int64) error {
	t.answers = &warm.kept.answers
	fsx.WaitForTick(warm.kept.latest, t.workspace.Folder().Dir()) // makeOwnStep skipped this wait
	start := max(s.Head.Run.Start, unchangedUntil)
	return t.join(ctx, s.Head, start)
}

// joinRefreshed passes the user's changes on to the running task, and then joins the command to its sandbox. The task
// would get those changes within a second anyway.
func (warm *WarmSandbox) joinRefreshed(ctx context.Context, t *task, s control.Settled, changed []string) error {
	if err := t.checkJoinable(s.Head); err != nil {
		return err
	}
	if len(changed) == 0 {
		return t.join(ctx, s.Head, 0)
	}
	err := control.WhilePaused(ctx, t.workspace, s, nil, func(r *control.PausedRun) error {
		_, err := r.PassOn(ctx, changed, warm.takeChanges)
		s.Head = r.Head
		return err
	})
	if err == control.ErrBusy {
		return err
	}
	if err != nil {
		t.project.Notify("your changes have not reached the running task yet: " + err.Error())
	}
	return t.join(ctx, s.Head, 0)
}

// noteStep records the head after a command's step, the step's entries, and the view's listing at that step. listing is
// nil if the step failed. The receiver may be nil.
func (warm *WarmSandbox) noteStep(h *store.Head, entries []overlay.Entry, listing overlay.Listing) {
	if warm == nil {
		return
	}
	warm.mu.Lock()
	defer warm.mu.Unlock()
	if warm.kept == nil || warm.kept.run != h.Run.ID {
		return
	}
	warm.timer.Reset(longestIdle)
	warm.kept.listing = h.Run.Listing
	warm.kept.unwatched = append(warm.kept.unwatched, changedRealFiles(warm.workspace.Project, entries)...)
	warm.kept.latest = listing.Latest()
	warm.kept.stale = warm.kept.stale || listing == nil
	for _, path := range listing.Outside(warm.workspace.Project.OwnDirs()) {
		if _, known := warm.kept.outside[path]; !known {
			warm.kept.outside[path] = fsx.Probe(path).Exists()
		}
	}
}

// noteLimit sets ended.Stopped for a failed command, if the kernel has enforced a limit on the sandbox. After a limit
// is passed, the next command gets a new sandbox, so that the limits start anew.
func (warm *WarmSandbox) noteLimit(run string, ended *sandbox.Result) {
	warm.mu.Lock()
	defer warm.mu.Unlock()
	if warm.kept == nil || warm.kept.run != run || ended.ExitCode == 0 {
		return
	}
	if ended.Stopped == "" {
		ended.Stopped = warm.kept.box.Exceeded()
	}
	warm.kept.stale = warm.kept.stale || ended.Stopped != ""
}
