// Package syncing brings the user's newer commits and edits into a workspace, for "ws sync", so that conflicts can be
// settled there before an apply.
//
// A sync has two parts. To replay is to put the task's commits on top of the user's, on each branch that both have
// moved (replay.go). To merge is to give each changed file the real file as its new base, and the merged content as its
// new version (sync.go). A workspace that stands still, because a task has committed, switched or stashed, has not seen
// the user's edits to any other file either, so the merge also gives it a new ground, the version of the user's files
// that lies beneath its changes (still.go).
//
// # Invariants
//
//   - A sync changes only the workspace, never the real files or the real repository.
//   - Each replay and each merge that changes the workspace's files is a step, so "ws rewind" takes it back.
//   - A task can configure git to run any program. So git replays commits in a sandbox that has no network, and is at
//     least as strict as any that the workspace has had (replaybox.go).
//
// # Example
//
// A task has committed T on main, and has then edited a.txt. Meanwhile the user has committed U on main, and has edited
// the same line of a.txt. Run copies the workspace, and rebases T onto U in the copy. It records the new commit as a
// step of the workspace. It then merges a.txt, finds the conflict, and records a second step, in which a.txt has
// conflict markers. Run lists a.txt in Result.Marked, and returns an error that tells the user to edit the markers
// away.
package syncing
