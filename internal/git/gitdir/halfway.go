package gitdir

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// The user's git can be in the middle of a switch, a merge or a rebase when a task starts. This file keeps such
// half-done work out of the frozen layer.

// isMovingHEAD reports whether the user's git holds the lock for moving HEAD. git switch and git reset write the index
// before HEAD, so the two may disagree meanwhile. A lock older than a minute is taken to be left by a killed git.
func (l Layout) isMovingHEAD() bool { return l.headLockAge() < time.Minute }

// IsHalfWay reports whether the user has a merge, rebase or the like half done, or git is moving HEAD.
func (l Layout) IsHalfWay() bool {
	common, worktree := CommonOf(l.Dir)
	return l.Top != "" && (l.isMovingHEAD() || Open(NewDisk(), common).Operation(worktree) != "")
}

// AwaitCheckout returns once IsCheckingOut is false, or after two seconds.
func (l Layout) AwaitCheckout() {
	for began := time.Now(); l.IsCheckingOut() && time.Since(began) < 2*time.Second; {
		time.Sleep(2 * time.Millisecond)
	}
}

// IsCheckingOut reports whether the user's git may be writing working files. Git holds a lock on the index meanwhile,
// and moves HEAD just after it has written the index. A lock that is older than a second does not count.
func (l Layout) IsCheckingOut() bool {
	const untilHead, longestLock = 25 * time.Millisecond, time.Second
	if l.Top == "" {
		return false
	}
	age := func(st fsx.Stat) time.Duration { return time.Since(time.Unix(0, st.Ctime)).Abs() }
	lock := fsx.Probe(l.Dir + "/index.lock")
	return lock.Exists() && age(lock) < longestLock || age(fsx.Probe(l.Dir+"/index")) < untilHead
}

func (l Layout) headLockAge() time.Duration {
	_, worktree := CommonOf(l.Dir)
	dir := cmp.Or(l.Refs, l.Common) + "/" + worktree
	made := max(fsx.Probe(dir+"HEAD.lock").Ctime, fsx.Probe(dir+tablesList+".lock").Ctime)
	if l.Top == "" || made == 0 {
		return math.MaxInt64
	}
	return time.Since(time.Unix(0, made)).Abs()
}

// awaitSwitch waits until HEAD's lock is gone or 100 ms old. Git holds the lock longer only while a hook runs.
func (l Layout) awaitSwitch() {
	for l.headLockAge() < 100*time.Millisecond {
		time.Sleep(time.Millisecond)
	}
}

// withoutOperations returns the entries of a capture with any half-done merge or rebase taken out: the operation's
// files are deleted, and the index is reset to HEAD. The task's first commit would otherwise conclude the user's merge.
func (f Freezer) withoutOperations(ctx context.Context, s *scan, entries []overlay.Entry) ([]overlay.Entry, error) {
	for _, repo := range s.repos {
		for _, worktree := range repo.worktrees {
			d := Open(Layered(entries), repo.path)
			if d.Operation(worktree) == "" {
				continue
			}
			plan, err := f.planWithoutOperation(ctx, d, worktree)
			if err != nil {
				return nil, fmt.Errorf("leaving your %s out of the task's view: %w", d.Operation(worktree), err)
			}
			entries = overlay.Compose(entries, plan.Changes)
		}
	}
	return entries, nil
}

func (f Freezer) planWithoutOperation(ctx context.Context, d *Dir, worktree string) (Plan, error) {
	names, err := d.Names(worktree)
	if err != nil {
		return Plan{}, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !gitstate.IsOfOperation(name) })
	from, err := d.Read(append(names, worktree+"index", worktree+"HEAD")...)
	if err != nil {
		return Plan{}, err
	}
	to := maps.Clone(from)
	for _, name := range names {
		delete(to, name)
	}
	to[worktree+"index"], err = f.unstaged(ctx, d, worktree, from)
	if err != nil {
		return Plan{}, err
	}
	if to[worktree+"index"] == "" {
		delete(to, worktree+"index") // before the first commit; git takes an empty file for a damaged index
	}
	return d.Plan(from, to, PlanOptions{})
}

// unstaged returns a worktree's index with nothing staged. The entries that stay keep their stat data.
func (f Freezer) unstaged(ctx context.Context, d *Dir, worktree string, state gitstate.State) (string, error) {
	commit := gitstate.ParseHEAD(state[worktree+"HEAD"]).Commit
	scratch, err := gitcmd.NewScratch(len(commit) / 2)
	if err != nil || !gitstate.IsObjectName(commit) {
		return "", cmp.Or(err, os.RemoveAll(scratch))
	}
	defer os.RemoveAll(scratch)
	file := scratch + "/index"
	if state.Has(worktree + "index") {
		written := time.Unix(0, d.Written(worktree))
		err = cmp.Or(os.WriteFile(file, []byte(state[worktree+"index"]), 0o600), os.Chtimes(file, written, written))
	}
	git := gitcmd.In(scratch, f.Env, "GIT_DIR="+scratch, "GIT_WORK_TREE="+scratch, gitcmd.Borrowing(d.path+"/objects"))
	if err == nil {
		_, err = git.Run(ctx, nil, "-c", "core.hooksPath="+os.DevNull, "-c", "core.splitIndex=false",
			"read-tree", "--reset", "-i", commit)
	}
	data, readErr := os.ReadFile(file)
	return string(data), cmp.Or(err, readErr)
}
