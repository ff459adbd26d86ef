//go:build unix

package gitdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitview"
	"github.com/ws/ws/overlay"
)

// The user's git can be half-way through something when a run starts, and a task must not get half.

// IsMovingHead reports whether the user's git is about to move HEAD. A switch and a reset write the index first.
// A lock that a killed git has left stops counting after a while.
func (l Layout) IsMovingHead() bool { return l.headLockAge() < time.Minute }

func (l Layout) headLockAge() time.Duration {
	_, worktree := CommonOf(l.Dir)
	dir := cmp.Or(l.Refs, l.Common) + "/" + worktree
	made := max(fsx.Probe(dir+"HEAD.lock").Ctime, fsx.Probe(dir+tablesList+".lock").Ctime)
	if l.Top == "" || made == 0 {
		return math.MaxInt64
	}
	return time.Since(time.Unix(0, made)).Abs()
}

// awaitSwitch gives git the moment that it takes to move HEAD. Only a hook makes that last longer.
func (l Layout) awaitSwitch() {
	for l.headLockAge() < 100*time.Millisecond {
		time.Sleep(time.Millisecond)
	}
}

// withoutOperations returns the entries of a capture in which no merge or rebase is half done. The task's first
// commit would otherwise conclude the user's merge. The files of the operation go, and the index is HEAD's again.
func (f Freezer) withoutOperations(ctx context.Context, s *survey, entries []overlay.Entry) ([]overlay.Entry, error) {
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
	names = slices.DeleteFunc(names, func(name string) bool { return !gitview.IsOfOperation(name) })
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
	return d.Plan(from, to, PlanOptions{})
}

// unstaged returns a worktree's index with nothing staged. The entries that stay keep their stat data.
func (f Freezer) unstaged(ctx context.Context, d *Dir, worktree string, view gitview.View) (string, error) {
	commit := gitview.ParseHead(view[worktree+"HEAD"]).Commit
	scratch, err := gitcmd.NewScratch(len(commit) / 2)
	if err != nil || !gitview.IsObjectName(commit) {
		return "", cmp.Or(err, os.RemoveAll(scratch))
	}
	defer os.RemoveAll(scratch)
	file := scratch + "/index"
	if view.Has(worktree + "index") {
		written := time.Unix(0, d.Written(worktree))
		err = errors.Join(os.WriteFile(file, []byte(view[worktree+"index"]), 0o600), os.Chtimes(file, written, written))
	}
	git := gitcmd.In(scratch, f.Env, "GIT_DIR="+scratch, "GIT_WORK_TREE="+scratch, gitcmd.Borrowing(d.path+"/objects"))
	if err == nil {
		_, err = git.Run(ctx, nil, "-c", "core.hooksPath="+os.DevNull, "-c", "core.splitIndex=false",
			"read-tree", "--reset", "-i", commit)
	}
	data, readErr := os.ReadFile(file)
	return string(data), cmp.Or(err, readErr)
}
