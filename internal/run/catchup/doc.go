// Package catchup brings a workspace's view, the files that its task sees, up to date with the real project.
//
// A workspace's layers are changes to the project as it was, and the project moves on. Mounted as they are, the layers
// would show a mix of two moments: an old index beside a new HEAD, say, from which the task's next commit would take
// back the user's. So one more layer goes on top, the catch-up. It holds whatever differs between the layers and what
// applying them would give, as package merge/plan works that out.
//
//	Make     returns the catch-up for a run
//	Last     returns the previous catch-up, which will do if nothing has changed
//	Adopt    moves the part of a catch-up that a step has built on into the workspace's stack
//
// The invariant is that a catch-up is no step, and no part of the workspace's changes. Only where a task goes on to
// change a path does the merged version become that path's new base.
//
// For example, a task has changed the end of the file a, and the user then changes its start. The next run's catch-up
// holds a with both changes. If that run leaves a alone and the user takes the edit back, the following catch-up is
// made without the edit. If the run changes a again, its step adopts the merged version.
//
// A memo is a file in the workspace's folder that lists the real paths which a catch-up depends on. To know that
// nothing has changed then takes one stat for each pending path, and only one for a directory that is wholly new.
package catchup
