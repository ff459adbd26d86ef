package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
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

	mu       sync.Mutex
	tripwire *watch.Tripwire
	roots    []string // that it is on, each with its inode
	refused  bool     // there can be none
	closed   bool
	kept     *kept // nil if there is no sandbox
	timer    *time.Timer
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
	k := &WarmSandbox{workspace: w}
	k.timer = time.AfterFunc(longestIdle, k.rest)
	return k
}

// Close lets go of the sandbox. Commands that are running go on.
func (k *WarmSandbox) Close() {
	k.mu.Lock()
	k.closed = true
	k.mu.Unlock()
	k.timer.Stop()
	k.rest()
}

func (k *WarmSandbox) rest() {
	k.mu.Lock()
	had := k.kept != nil
	k.letGo()
	k.dropTripwire()
	k.refused = false
	k.mu.Unlock()
	if had {
		ctx, cancel := context.WithTimeout(context.Background(), control.KillPatience)
		defer cancel()
		_ = control.WithSettled(ctx, k.workspace, func(control.Found) error { return nil }) // or else the next command tidies up
	}
}

func (k *WarmSandbox) letGo() {
	if k.kept != nil {
		k.kept.box.Close()
		k.kept = nil
	}
}

func (k *WarmSandbox) dropTripwire() {
	if k.tripwire != nil {
		go k.tripwire.Close() // the kernel takes milliseconds over that
		k.tripwire = nil
	}
}

// enter is task.enter for a command of the keeper's.
func (k *WarmSandbox) enter(ctx context.Context, t *task, know func(control.Found)) error {
	w := t.workspace
	k.mu.Lock()
	if k.kept != nil {
		w.KeepWarm = k.kept.run
	}
	k.mu.Unlock()
	surroundings := sync.OnceValue(func() string { return visibility.Surroundings(t.project, t.policy) })
	go surroundings() // while the journal is read
	return control.WithSettled(ctx, w, func(s control.Found) error {
		know(s)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.timer.Reset(longestIdle)
		err := k.place(ctx, t, s, surroundings())
		if err != nil {
			t.letGo()
		}
		return err
	})
}

// place has the workspace's turn.
func (k *WarmSandbox) place(ctx context.Context, t *task, s control.Found, surroundings string) error {
	asked := fsx.FileClock()
	changed := k.takeChanges()
	if k.kept != nil && (len(changed) > 0 || !k.kept.serves(t.settingsHash(), surroundings)) {
		k.kept.stale = true
	}
	switch {
	case s.Running == nil:
		return k.start(ctx, t, s, surroundings)
	case !control.IsIdle(t.workspace, s.Head):
		return k.joinRefreshed(ctx, t, s, changed)
	case k.kept != nil && !k.kept.stale && k.kept.isAsLeft(s.Head.Run):
		return k.reuse(ctx, t, s, asked)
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
func (k *WarmSandbox) takeChanges() []string {
	p := k.workspace.Project
	dirs := p.OwnDirs()
	var roots []string
	for _, dir := range dirs {
		roots = append(roots, fmt.Sprint(dir, fsx.Probe(dir).Ino))
	}
	if k.tripwire != nil && slices.Equal(roots, k.roots) {
		paths, err := k.tripwire.Tripped()
		if err == nil {
			return slices.DeleteFunc(paths, p.Repo().IsLock)
		}
	}
	k.dropTripwire()
	if k.refused || k.closed {
		return dirs
	}
	var err error
	k.roots = roots
	k.tripwire, err = watch.NewTripwire(dirs, func(dir string) bool {
		return dir == p.Store.State || strings.HasSuffix(dir, "/fsmonitor--daemon")
	})
	if err != nil {
		k.refused = true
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
func (k *WarmSandbox) start(ctx context.Context, t *task, s control.Found, surroundings string) error {
	k.letGo()
	began := fsx.FileClock()
	t.early = &earlyLaunch{}
	// Under other profiles, only the sockets that are there at the start are covered.
	t.wantsWarm = k.tripwire != nil && t.policy.Strict() && t.policy.Agent == "" && !t.command.Foreground
	if err := t.start(ctx, s); err != nil || !t.head.Run.Warm {
		return err
	}
	k.kept = &kept{
		box:          t.box,
		run:          t.head.Run.ID,
		began:        began,
		settings:     t.settingsHash(),
		surroundings: surroundings,
		outside:      map[string]bool{},
		stale:        len(t.conflicts) > 0, // only a catch-up can tell when they are gone
	}
	t.box = nil // the keeper is the sandbox's first client, and its commands all join
	t.letGo()
	if slices.ContainsFunc(t.head.CaughtUp(), func(l overlay.Layer) bool { return l.Outside }) {
		entries, err := t.project.Store.Layers.Files(t.head.CaughtUp())
		if err != nil {
			return err
		}
		for _, e := range entries {
			if !e.After.Mode.IsDir() && !fsx.WithinAny(e.Path, t.project.OwnDirs()) {
				k.kept.outside[e.Path] = fsx.Probe(e.Path).Exists()
			}
		}
	}
	now, err := control.Read(ctx, t.workspace)
	if err != nil {
		return err
	}
	return t.join(ctx, now.Head, 0)
}

// reuse has the command in the kept sandbox. The project is as that saw it, up to unchangedUntil.
func (k *WarmSandbox) reuse(ctx context.Context, t *task, s control.Found, unchangedUntil int64) error {
	t.answers = &k.kept.answers
	fsx.WaitForTick(k.kept.latest, t.workspace.Folder().Dir()) // makeOwnStep has left that to us
	start := max(s.Head.Run.Start, unchangedUntil)
	if err := s.Running.Refresh(t.project.OwnDirs()...); err != nil {
		return control.ErrBusy // it is ending
	}
	return t.join(ctx, s.Head, start)
}

// joinRefreshed joins a running task, which first gets the user's changes. It would have them within a second anyway.
func (k *WarmSandbox) joinRefreshed(ctx context.Context, t *task, s control.Found, changed []string) error {
	if err := t.checkJoinable(s.Head); err != nil {
		return err
	}
	if len(changed) == 0 {
		_ = s.Running.Refresh(t.project.OwnDirs()...) // joining finds out if it is ending
		return t.join(ctx, s.Head, 0)
	}
	err := control.WhilePaused(ctx, t.workspace, s, nil, func(r *control.PausedRun) error {
		_, err := r.TakeIn(ctx, changed, k.takeChanges)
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
func (k *WarmSandbox) noteStep(h *store.Head, listing overlay.Listing) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept == nil || k.kept.run != h.Run.ID {
		return
	}
	k.timer.Reset(longestIdle)
	k.kept.listing = h.Run.Listing
	k.kept.latest = listing.Latest()
	k.kept.stale = k.kept.stale || listing == nil
	for _, path := range listing.Outside(k.workspace.Project.OwnDirs()) {
		if _, known := k.kept.outside[path]; !known {
			k.kept.outside[path] = fsx.Probe(path).Exists()
		}
	}
}

// explain gives a command that has failed the limit that the kernel enforced, if it did.
// Limits start anew after one is passed.
func (k *WarmSandbox) explain(run string, ended *sandbox.Result) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept == nil || k.kept.run != run || ended.ExitCode == 0 {
		return
	}
	if ended.Stopped == "" {
		ended.Stopped = k.kept.box.Exceeded()
	}
	k.kept.stale = k.kept.stale || ended.Stopped != ""
}
