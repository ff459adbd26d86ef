package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// start builds a sandbox and records the run. The caller holds the workspace lock, and no lock that other workspaces
// need.
func (t *task) start(ctx context.Context, s control.Settled) error {
	defer t.memoCheck.stop()
	t.memoCheck.renew(ctx, t.workspace, s.State.Latest()) // we may have waited for an apply
	t.began = t.memoCheck.began
	t.unseenSince = t.memoCheck.fileClock
	// Usually the project has not changed since the last catch-up, and checking that can overlap with mounting.
	err := t.startOnce(ctx, s, true)
	if errors.Is(err, errOutdated) {
		t.detach()
		return t.startOnce(ctx, s, false)
	}
	return err
}

// startOnce is one try of start. With optimistic, it reuses the previous catch-up, and fails with errOutdated if that
// turns out not to fit.
func (t *task) startOnce(ctx context.Context, s control.Settled, optimistic bool) (err error) {
	p := t.project
	t.head = s.Head.With(s.Head.Layers())
	if err := cmp.Or(t.checkNotInHome(), t.addCow(), t.workspace.DropTornCaches()); err != nil {
		return err
	}
	root, err := t.rootImage()
	if err != nil {
		return err
	}
	id := overlay.NewID()
	if err := t.network.openBroker(id); err != nil {
		return err
	}
	brokerFiles := t.network.beginFiles()
	t.noteConfinement()
	v := visibility.Of(p, t.policy, text.Convert[string](t.head.Cow)).WithStandIns(t.credentials, t.loginStandIns())
	if t.image != nil {
		t.furnishHome(&v, &root)
	}
	t.view = &v
	if t.wantsSnapshot(v) && !t.head.Ground.IsSnapshot() {
		p.Repo().AwaitCheckout()
	}
	if err := t.catchUp(ctx, s.Head, v, optimistic); err != nil {
		return err
	}
	request := backend.Request{Image: root, Workspace: t.workspace, View: v}
	err = t.onGround(ctx, v, func(mirror string) (err error) {
		request.Mirror = mirror
		if t.files, err = brokerFiles(); err != nil {
			return err
		}
		return t.startRun(ctx, id, request, optimistic)
	})
	if err == nil {
		return nil
	}
	if err == errOutdated && t.head.Run != nil {
		t.workspace.Folder().KeepCopies(t.head.Run) // the next try only has to refresh them
	}
	if failure := t.takeBackStart(ctx, s); failure != nil {
		return errors.Join(err, failure)
	}
	return err
}

// startRun builds the sandbox for t.head, and records the run. It fills in the fields of request that come from the
// head.
func (t *task) startRun(ctx context.Context, id string, request backend.Request, isFirstTry bool) error {
	p := t.project
	t.head.Run = &store.Run{
		Command:  t.record,
		ID:       id,
		Start:    t.began.UnixNano(),
		Home:     text.Raw(p.Home),
		At:       text.Raw(t.at),
		Settings: t.settingsHash(),
		Sandbox:  t.runSettings,
		Net:      t.policy.Net,
		Hide:     text.Convert[text.Raw](t.policy.Hide),
		Show:     text.Convert[text.Raw](slices.Concat(t.policy.Show, t.policy.Share, t.policy.Conversations)),
		Agent:    t.agentFiles(),
	}
	agentFiles, err := t.prepareAgent(t.head.Run.Agent)
	if err != nil {
		return err
	}
	t.files = append(t.files, agentFiles...)
	if err := t.holdLock(); err != nil {
		return err
	}
	request.Stack = t.head.Mounted()
	request.Git = t.head.Git.Layers()
	request.Agent = t.head.Run.Agent
	request.MountPoints = backend.MountPoints()
	if err := t.checkRunsc(request); err != nil {
		return err
	}
	if err := t.setUp(request); err != nil {
		return err
	}
	return p.Store.Update(ctx, func(l *store.Ledger) error { return t.recordStart(l, isFirstTry) })
}

// recordStart records the run. The caller holds the project's lock, so any apply that was under way has ended. If the
// run has waited for an apply or for a copy, the user's git may have moved on. That is worth one more try of the start;
// after the second try, the follower passes on whatever is left.
func (t *task) recordStart(l *store.Ledger, isFirstTry bool) error {
	const aWhile = 50 * time.Millisecond
	if isFirstTry && (time.Since(t.began) > aWhile || t.head.Ground.IsSnapshot()) {
		request := control.CatchUpRequest(t.workspace, t.head, "")
		request.Git = t.head.Git
		if _, holds := request.StillFrozen(); !holds {
			return errOutdated
		}
	}
	return l.Record(store.RunStarted{Workspace: t.workspace.Name, Head: t.head, Policy: describePolicy(t.policy)})
}

// takeBackStart puts the workspace back as it was before a start that has failed.
func (t *task) takeBackStart(ctx context.Context, s control.Settled) (err error) {
	if s.Head == nil && t.head.Since != 0 {
		// The workspace was recorded only to keep the catch-up's layers.
		err = t.project.Store.Record(ctx, store.Set{Workspace: t.workspace.Name})
	}
	t.view = nil
	t.conflicts = nil
	t.dropBox()
	return errors.Join(err, t.workspace.Folder().DeleteRun())
}

// noteConfinement records in the head how far this task is trusted, for when ws has to run something that the task
// wrote.
func (t *task) noteConfinement() {
	t.head.WithoutLogins = t.policy.Strict() && !t.showsGit()
	strictest := &t.head.Strictest
	strictest.Profile = policy.Stricter(strictest.Profile, t.policy.Profile)
	strictest.GVisor = strictest.GVisor || t.runsc != ""
	hide := slices.Concat(strictest.Hide, text.Convert[text.Raw](t.policy.Hide))
	slices.Sort(hide)
	strictest.Hide = slices.Compact(hide)
}

// showsGit reports whether the user has asked for the task to see the repository as it is.
func (t *task) showsGit() bool {
	return fsx.WithinAny(t.project.Repo().Common+"/config", t.policy.Show)
}

// addCow adds the command's copy-on-write directories to those of the workspace.
func (t *task) addCow() error {
	for _, path := range t.policy.Cow {
		dir, err := project.Directory(path)
		if err != nil {
			return fmt.Errorf("--cow: %w", err)
		}
		if dir == "/" && os.Geteuid() != 0 {
			return fault.New(fault.Usage, "--cow / is for root: an overlay can't copy another user's files").
				Next("use sudo, or name a directory of your own")
		}
		if !slices.Contains(t.head.Cow, text.Raw(dir)) {
			t.head.Cow = append(t.head.Cow, text.Raw(dir))
		}
	}
	return nil
}
