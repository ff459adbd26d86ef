// Package workspace runs commands over a project without letting them change it, and then shows, applies or drops
// what they did. It is the whole of ws as a library: the command line and the MCP server are built on it.
//
// # Words
//
//   - A [Project] is a directory of the user's. The "real files" are the user's own, outside any sandbox.
//   - A [Workspace] is a named set of changes to a project. The changes are "pending" until they are applied or
//     discarded. A workspace "closes" when nothing is left in it.
//   - A "task" is what runs in a workspace's sandbox. It sees the real files with the workspace's changes on top.
//   - A [Step] is the set of changes that one command made, or that a checkpoint saved while a command ran. To "seal"
//     changes is to store them as a step. Steps are numbered from 1.
//   - A review compares the pending changes with the real files as they are now. A "conflict" is a change that can't
//     be merged with the user's own edit. A "finding" is a warning about a change, such as a credential in it, and
//     has a named rule. A "digest" identifies the changes that a review shows.
//   - A "check" is a command from the configuration that must pass before an apply. A "fixer" is a check that edits
//     files, such as a formatter.
//   - A workspace "follows" the project: its tasks see the user's later edits. Once a task commits, switches branch
//     or stashes, the workspace "stands still", and gets the user's edits only from [Workspace.Sync].
//
// # An example
//
// The sandbox and its helpers are this same program, started again, so main must begin by calling [Init].
// With error handling left out:
//
//	workspace.Init()
//	project, err := workspace.Open(workspace.Options{})
//	w, err := project.Workspace("format")
//
//	// Step 1. The real files do not change.
//	result, err := w.Run(ctx, workspace.Command{Argv: []string{"gofmt", "-w", "."}})
//
//	// See what an apply would do, and then do exactly that.
//	status, err := w.Review(ctx, workspace.ReviewOptions{})
//	outcome, err := w.Apply(ctx, workspace.ApplyOptions{Expect: status.Digest()})
//
//	// Restore the real files. The changes are pending in "format" again.
//	undone, err := project.Undo(ctx, workspace.UndoOptions{})
//
// [Workspace.Rewind] returns to an earlier step, [Workspace.Fork] copies a workspace to try another approach, and
// [Workspace.Discard] drops changes. [Workspace.Start] keeps a command running while the caller does any of these.
//
// # What a caller can rely on
//
//   - A command changes nothing real, except through [Sandbox.Share], the network, its streams, and an agent's own
//     conversations and login.
//   - An apply or an undo happens wholly or not at all, and never silently overwrites an edit of the user's.
//     When a method fails, the project is as it was.
//   - Projects and Workspaces hold no open files, and are safe for concurrent use by any number of goroutines and
//     processes.
//   - An error that the caller can act on matches [ErrUsage], [ErrConflict], [ErrBlocked] or [ErrRunning], by
//     errors.Is. [Explain] gives the next step to suggest to the user.
//
// The package builds only for Linux.
package workspace
