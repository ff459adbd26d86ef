// Package follow watches the user's files while a task runs. To follow is to pass the user's changes on to the task.
//
// A Recorder knows what the real files held when the run began, and counts the user's saves since then. A run on the
// real files, as opposed to a snapshot of them, needs both to tell which versions of a file its task may have seen, and
// so what the base of a change is.
//
// A Follower collects the changed paths, and decides when they are passed on. Package control does the writing into
// the task's view. Any other ws process can call Flush, which makes the follower pass on its changes now.
//
// Invariants:
//   - A run has at most one follower. Each command's ws waits for one lock, so another takes over when that one ends.
//   - A changed path stays on the follower's list until it has been passed on.
//   - A Recorder never guesses. If a file changed before the Recorder read it, its first version is unknown.
//
// For example, the user runs "git checkout" while a task runs. The follower waits until the burst of changes is over,
// and then a moment for the task to be idle (lull.go), and calls PassOn once for all of them. If the task's own git is
// at work, PassOn hands the paths back, and the follower tries again a tenth of a second later.
package follow
