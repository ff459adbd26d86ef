// Package ground keeps what lies beneath a workspace's layers: the user's files, in a state that ws can name.
//
// A merge is right when it knows its base. So a task stands on one of two things:
//
//	live files    the real ones, which can change at any moment; nothing is copied
//	a snapshot    layers that never change: a base with a copy of the project, and what has differed since
//
// A workspace that follows the project gets a new ground for each run. One whose task has committed, switched or
// stashed stands still, and keeps its ground until a sync or an apply. If that task ran on a snapshot, the snapshot is
// kept. If it ran on live files, only the files that differed from the commit are. A later run then gets the project as
// it is by then, under pins: a layer that puts each changed file back as it was.
//
//	Source.Lay       returns the layers for a run
//	Source.Record    keeps the ground of a run on live files
//	Source.Pin       keeps such a run's files as they were, while it goes on
//
// Git's state is no part of a snapshot: package gitdir freezes that. Nor are git's objects, which mirror.go supplies.
package ground
