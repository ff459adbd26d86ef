// Package ground keeps what lies beneath a workspace's layers: the user's files, in a state that ws can name. A merge
// is right only if it knows which version of a file the task started from.
//
// A ground is one of two things:
//
//	the real files   they can change at any moment; nothing is copied
//	a snapshot       an immutable copy of the project, as layers: a full copy
//	                 at the bottom, and above it what has differed since
//
// A workspace that follows the project gets a new ground for each run. A workspace whose task has committed, switched
// or stashed stands still: it keeps its ground until a sync or an apply. If that task ran on a snapshot, the snapshot
// is kept. If it ran on the real files, only the files that differed from the commit are kept. A later run then gets
// the project as it is by then, under a layer of restored files, which puts each changed file back as it was.
//
// # Invariants
//
//   - A layer of a ground never changes. The one exception is a file in an ignored directory, which a full copy shares
//     with the project by a hard link.
//   - A file is copied only between two saves, so a ground never holds half of a save.
//   - No layer of a run's ground shows a file that the run's policy hides.
//   - Git's state is no part of a snapshot, since package gitdir freezes it. Git's objects come from a mirror, which
//     mirror.go describes.
//
// # Example
//
// The user has an uncommitted edit in a, and a task on the real files commits. Source.Record keeps a copy of a, and the
// workspace stands still. The user then edits a again, and edits b. For the next run, Source.Lay restores a from the
// kept copy and b from the commit, so the task sees neither of the later edits. Source.Restore does the same for the
// user's saves while a run goes on.
package ground
