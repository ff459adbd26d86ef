package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/run/watch"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// WarmSandbox keeps a workspace's sandbox between commands. They then start at once, and find the kernel's caches warm.
//
// It is only a cache. A sandbox is used again only if a new one would show the same, and so is ended when:
//
//	any file in the project has changed     a tripwire tells, before each command
//	a file outside has, that is pending     its ctime tells; the other overlays are refreshed each time
//	the settings or what is hidden differ   they are worked out each time
//	a limit was passed, or a step failed
//	any other ws has a use for the workspace
type WarmSandbox struct {
	workspace project.Workspace

	mu          sync.Mutex
	watcher     *watch.Watcher
	roots       []string // that it is on, each with its inode
	cannotWatch bool     // there can be none
	closed      bool
	kept        *kept // nil if there is no sandbox
	timer       *time.Timer
}

// kept is a warm sandbox, and what its view was made from.
type kept struct {
	box          sandbox.Sandbox
	run          string
	began        int64
	settings     string
	surroundings string
	listing      string // as of the last command's step
	// These are the files outside the project that it has its own of, and whether there were real ones.
	outside map[string]bool
	latest  int64 // the last change in that listing
	answers gitcmd.Answers
	stale   bool
}

// longestIdle is how long a sandbox and its watches are kept for nothing. Its mounts keep their filesystems busy.
const longestIdle = 5 * time.Minute

// NewWarmSandbox returns one that has started nothing yet.
func NewWarmSandbox(w project.Workspace) *WarmSandbox {
	warm := &WarmSandbox{workspace: w}
	warm.timer = time.AfterFunc(longestIdle, warm.release)
	return warm
}

// Close lets go of the sandbox. Commands that are running go on.
func (warm *WarmSandbox) Close() {
	warm.mu.Lock()
	warm.closed = true
	warm.mu.Unlock()
	warm.timer.Stop()
	warm.release()
}

func (warm *WarmSandbox) release() {
	warm.mu.Lock()
	had := warm.kept != nil
	warm.dropKept()
	warm.dropWatcher()
	warm.cannotWatch = false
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

func (warm *WarmSandbox) dropWatcher() {
	if warm.watcher != nil {
		warm.watcher.Close()
		warm.watcher = nil
	}
}

// enter is task.enter for a command of the keeper's.
func (warm *WarmSandbox) enter(ctx context.Context, t *task, know func(control.Settled)) error {
	w := t.workspace
	warm.mu.Lock()
	if warm.kept != nil {
		w.KeepWarm = warm.kept.run
	}
	warm.mu.Unlock()
	surroundings := sync.OnceValue(func() string { return visibility.Surroundings(t.project, t.policy) })
	go surroundings() // while the journal is read
	return control.WithSettled(ctx, w, func(s control.Settled) error {
		know(s)
		warm.mu.Lock()
		defer warm.mu.Unlock()
		warm.timer.Reset(longestIdle)
		err := warm.startOrJoin(ctx, t, s, surroundings())
		if err != nil {
			t.detach()
		}
		return err
	})
}

// place has the workspace's turn.
func (warm *WarmSandbox) startOrJoin(ctx context.Context, t *task, s control.Settled, surroundings string) error {
	asked := fsx.FileClock()
	changed := warm.takeChanges()
	if warm.kept != nil && (len(changed) > 0 || !warm.kept.serves(t.settingsHash(), surroundings)) {
		warm.kept.stale = true
	}
	switch {
	case s.Running == nil:
		return warm.start(ctx, t, s, surroundings)
	case !control.IsIdle(t.workspace, s.Head):
		return warm.joinRefreshed(ctx, t, s, changed)
	case warm.kept != nil && !warm.kept.stale && warm.kept.isAsLeft(s.Head.Run):
		return warm.reuse(ctx, t, s, asked)
	}
	_ = s.Running.Retire() // it may be ending already
	return control.ErrBusy
}

// isAsLeft reports whether no other ws has worked in a run since the keeper's last command.
func (c *kept) isAsLeft(run *store.Run) bool {
	return c.run == run.ID && c.listing == run.Listing && run.Phase != store.Behind
}

// takeChanges returns what the user has changed in the project since the last call.
// If it can't tell, that is all of it, and it sets a new tripwire.
func (warm *WarmSandbox) takeChanges() []string {
	p := warm.workspace.Project
	dirs := p.OwnDirs()
	var roots []string
	for _, dir := range dirs {
		roots = append(roots, fmt.Sprint(dir, fsx.Probe(dir).Ino))
	}
	if warm.watcher != nil && slices.Equal(roots, warm.roots) {
		paths, err := warm.watcher.Changes()
		if err == nil {
			return slices.DeleteFunc(paths, p.Repo().IsLock)
		}
	}
	warm.dropWatcher()
	if warm.cannotWatch || warm.closed {
		return dirs
	}
	var err error
	warm.roots = roots
	warm.watcher, err = watch.Open(dirs, func(dir string) bool {
		return dir == p.Store.State || strings.HasSuffix(dir, "/fsmonitor--daemon")
	})
	if err != nil {
		warm.cannotWatch = true
		p.Notify("each command gets a new sandbox, which is slower: " + err.Error())
	}
	return dirs
}

// serves reports whether, the project aside, a new sandbox would be the same.
func (c *kept) serves(settings, surroundings string) bool {
	for path, existed := range c.outside {
		if real := fsx.Probe(path); real.Exists() != existed || real.Ctime >= c.began {
			return false
		}
	}
	return c.settings == settings && c.surroundings == surroundings
}

// start starts a sandbox, which is kept if it can be, and has the command in it.
func (warm *WarmSandbox) start(ctx context.Context, t *task, s control.Settled, surroundings string) error {
	warm.dropKept()
	began := fsx.FileClock()
	t.early = &earlyLaunch{}
	// Under other profiles, only the sockets that are there at the start are covered.
	t.wantsWarm = warm.watcher != nil && t.policy.Strict() && t.policy.Agent == "" && !t.command.Foreground
	if err := t.start(ctx, s); err != nil || !t.head.Run.Warm {
		return err
	}
	warm.kept = &kept{
		box:          t.box,
		run:          t.head.Run.ID,
		began:        began,
		settings:     t.settingsHash(),
		surroundings: surroundings,
		outside:      map[string]bool{},
		stale:        len(t.conflicts) > 0, // only a catch-up can tell when they are gone
	}
	t.box = nil // the keeper is the sandbox's first client, and its commands all join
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

// reuse has the command in the kept sandbox. The project is as that saw it, up to unchangedUntil.
func (warm *WarmSandbox) reuse(ctx context.Context, t *task, s control.Settled, unchangedUntil int64) error {
	t.answers = &warm.kept.answers
	fsx.WaitForTick(warm.kept.latest, t.workspace.Folder().Dir()) // makeOwnStep has left that to us
	start := max(s.Head.Run.Start, unchangedUntil)
	if err := s.Running.Refresh(t.project.OwnDirs()...); err != nil {
		return control.ErrBusy // it is ending
	}
	return t.join(ctx, s.Head, start)
}

// joinRefreshed joins a running task, which first gets the user's changes. It would have them within a second anyway.
func (warm *WarmSandbox) joinRefreshed(ctx context.Context, t *task, s control.Settled, changed []string) error {
	if err := t.checkJoinable(s.Head); err != nil {
		return err
	}
	if len(changed) == 0 {
		_ = s.Running.Refresh(t.project.OwnDirs()...) // joining finds out if it is ending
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

// noteStep is told how a command's step went, and what the view then held; nil if that is not known. k may be nil.
func (warm *WarmSandbox) noteStep(h *store.Head, listing overlay.Listing) {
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
	warm.kept.latest = listing.Latest()
	warm.kept.stale = warm.kept.stale || listing == nil
	for _, path := range listing.Outside(warm.workspace.Project.OwnDirs()) {
		if _, known := warm.kept.outside[path]; !known {
			warm.kept.outside[path] = fsx.Probe(path).Exists()
		}
	}
}

// explain gives a command that has failed the limit that the kernel enforced, if it did.
// Limits start anew after one is passed.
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
