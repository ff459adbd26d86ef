package follow

import (
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/run/visibility"
)

// LongestIdleWait is how long a change to a task's files waits for the task to be idle. A task that is at work may be
// between reading a file and writing it back, or between two commands of a script. A change just then loses nothing,
// but it can cause a conflict, or leave the script's "git commit" with nothing to commit.
const LongestIdleWait = 250 * time.Millisecond

// longestScriptWait is how long a change to git's state waits for a task that has just used git, and may go on to.
const longestScriptWait = time.Second

// passOnInLull calls passOn once the task is idle and is not between two git commands, or has had its time for that.
// A flush waits only for the task to be idle, and a file that must be hidden does not wait at all.
func (f *Follower) passOnInLull(ctx context.Context) {
	const step = 10 * time.Millisecond
	isGitState := func(path string) bool { return f.repo.KindAt(path) == gitdir.State }
	later := visibility.OfRun(f.Workspace.Project, f.Run)
	var scriptWait, idleWait time.Duration // in steps, since the time spent waiting for a lock is not the task's
	movesGit := false
	for fresh := f.waiting; !slices.ContainsFunc(fresh, later.Hides) && idleWait < LongestIdleWait; {
		movesGit = movesGit || slices.ContainsFunc(fresh, isGitState)
		mayAwaitScript := movesGit && f.flushing.Conn == nil && scriptWait+idleWait < longestScriptWait
		switch {
		case mayAwaitScript && f.Recorder.active.IsBetweenGits():
			scriptWait += step
		case f.passOn(ctx, true):
			return
		default:
			idleWait += step
		}
		if !f.sleep(ctx, step) {
			return // gather prepares for the flush that has come
		}
		fresh = f.watcher.Take()
		f.waiting = append(f.waiting, fresh...)
	}
	f.passOn(ctx, false)
}
