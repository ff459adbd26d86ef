// Package gitmerge merges what a task did with git (commits, branches, staged files, stashes) into the user's
// repository. It stands between a workspace, which stores changes as entries, and package gitstate, which merges
// values and does no I/O.
//
// # Words
//
//   - A task is a command that ws runs in a sandbox, and a step is what one task changed.
//   - An entry (overlay.Entry) is the change of one path, from its base, Before, to After.
//   - Git's state is all that git changes in place: HEAD, refs, reflogs, the index and the configuration. A part is
//     one piece of that state, such as a ref. The entry for a part has the flag overlay.GitPart.
//   - The view is what a task sees. The view has a frozen copy of the user's state, never the real state.
//   - A workspace follows the user's files until a task commits, switches, stashes or leaves a merge half done. The
//     workspace then stands still: like a linked worktree, it keeps its own files, HEAD, index and stash.
//   - The ground is the files beneath a still workspace's entries: those of one commit, with the edits that the user
//     had not committed.
//
// # An example
//
// The user is on main at the commit c1. A task edits the file a, and commits it as c2.
//
//  1. [Seal] gets the files that the task wrote, and compares git's state before and after. The step is stored as
//     the file a, the new objects, and parts: refs/heads/main from c1 to c2, HEAD, the index and two logs. From here
//     on the workspace stands still, on a ground of c1.
//  2. The user commits a change to the file b, as c3. The next task sees the user's other refs move, but keeps its
//     own files and its own main. [Resolve] makes that view, with Options.View set.
//  3. The user runs ws apply. Resolve merges the parts with the real ones, and reports a conflict: both sides have
//     moved main.
//  4. The user runs ws sync. [Replays] says that c2 must be made again on c3, which gives c4, and [Replayed] returns
//     the entries that take the workspace there. The workspace gains an entry for b, from c1's version to c3's.
//  5. The user runs ws apply again. Resolve sees that c4 includes c3, and changes the base of the files from c1 to
//     c3, so the entry for b is no change. It asks git whether every object that c4 needs will be there. It returns
//     the change to a, the objects, and the writes to .git that move main to c4 and update the index.
//
// # Invariants
//
//   - The files that hold git's state are never merged as files, since git status rewrites the index and git gc
//     moves every ref without changing what either means. The exception is a repository or worktree that a task
//     creates or deletes, which comes or goes whole.
//   - Seal reads parts from a step's own files, so a part's base is what the task really saw.
//   - Nothing here writes to the real repository. Resolve only returns changes, for the caller's transaction.
//   - Git never runs under a configuration that a task wrote, and a task's blob never goes through a filter.
//   - No ref, log or index comes to name an object that is missing: that is a conflict.
//   - A change of base leaves the content of the workspace's files as it is.
//
// # Where to look
//
//	seal.go, parts.go, shownthrough.go         from a step's files to parts
//	resolve.go, merger.go, whole.go, view.go   the merge, for an apply or for a view
//	stagedmerge.go, reach.go                   files that both sides staged; whether objects are missing
//	still.go, positions.go                     what a still workspace keeps; where both sides' HEADs are
//	basechange.go, baseupdate.go, switch.go    changing the base of a still workspace's files
//	shelved.go, reset.go                       edits that the user's git stash or git reset has moved
//	own.go, foreign.go, reflog.go              telling the task's own changes from those of other branches
//	history.go, preview.go                     asking git about the user's and the task's objects together
package gitmerge
