// Package plan works out what applying a workspace would do to the real files. It writes to no file.
//
// Three versions meet at each path. The base is what the task started from, "theirs" is what the task left, and "mine"
// is the user's real file as it is now. Make merges the three into a Change, and a Plan is the list of changes:
//
//   - If mine is theirs already, there is no change.
//   - If mine is still the base, the change takes theirs.
//   - If both sides changed a regular file, its mode, its owner and its lines are each merged.
//   - Anything else is a conflict, unless Options.Prefer names a side.
//
// Make merges each path by itself first. Then it deals with the paths that depend on each other: Jujutsu's records, the
// files of a SQLite database, renamed files, renamed directories, and parent directories. Package gitmerge merges git's
// state. Plan.Classify then gives each change a [Scope], such as ignored or outside the project, package review shows
// the plan to a person, and Plan.Transaction turns the plan into file operations.
//
// # Invariants
//
//   - There is one merge. A review, an apply, an undo and CatchUp, which updates a task's view, all run it, so what the
//     user reads, what a task sees and what gets written can't differ.
//   - No edit of the user's is lost, unless a preference says so. A base that is not known gives a conflict.
//   - A plan without conflicts leaves a tree: nothing stays in a directory that goes, and every new file has a parent.
//   - A SQLite database is replaced whole or not at all, and a repository is deleted whole or not at all.
//   - Each change records the metadata of the real file, so that the transaction fails if the user has saved since.
//
// # Example
//
// A task changes the last line of a, and deletes the directory d with its file d/x. Meanwhile the user changes the
// first line of a, and creates d/y. Merging each path gives three changes: a with both edits, and the deletions of d
// and d/x. The check of directories then finds d/y, which no change removes, and makes the deletion of d a conflict.
// If the user's side is preferred, d stays with d/y in it. If the workspace is preferred, the plan deletes d/y too.
package plan
