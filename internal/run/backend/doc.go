// Package backend gives a run its view, and turns what was written there into a layer.
//
// A view is the files that a task sees: the real files or a snapshot of them, with the workspace's layers on top. A
// root is a directory of the view that the task can write to, such as the project or home. The writes to each root go
// to its upper directory, in the workspace's folder (store.Folder). To seal changes is to store them as a layer.
//
// A backend is one method of making a view, and implements the interface Snapshotter, whether or not it uses a
// snapshot. Overlayfs mounts the workspace's layers over the real directories, OnSnapshot mounts them over a snapshot
// of the project, and Copytree copies the project. A Snapshotter has only the first two stages of a view's life. The
// others are the same code for every backend:
//
//	Refusal   says beforehand why the Snapshotter can't work here, if that is known
//	Prepare   makes the directories, and returns the mounts for a sandbox and the roots for the run's record
//	Open      a function that takes that record and returns an Active, which has the methods below
//	Fill      does any copying, before the task starts; Prepare is always quick
//	Changes   tells what has been written so far, and Bases tells only what that replaced
//	Commit    seals the changes as a layer, once nothing can write
//
// While its task is paused, a view can also be sealed or updated, and then stay in use:
//
//	Scan         finds what has been written since the last checkpoint
//	Checkpoint   seals those changes by copying them
//	Plan, Show   write into the view whatever differs between the layers that it shows and other layers
//
// Invariants:
//   - All that sealing needs is in the run's record or in the workspace's folder. Any process can Open a view, after
//     a crash too, and Commit can be repeated.
//   - What ws itself writes into a view never counts as the task's change.
//   - A change whose base is in doubt gets an unknown base, so that it becomes a conflict and overwrites nothing.
//
// For example, a task under Overlayfs appends to the file a. The kernel copies a to the project's upper directory, and
// the real file stays as it is. Commit moves that copy into a new layer, with the real version as its base. The next
// run has that layer among its mounts, and starts with no changes in its upper directory.
//
// # Adding a backend
//
// Write the Snapshotter in snapshotter.go, and list it in conformance_test.go, whose suite it must pass. Active can
// seal only a root that is an overlay or a copy; another kind of root also needs work in overlay.Scanner.
//
// Then give the backend a store.Isolation and a row in control.Isolations. The value is stored in the journal and is
// compared by order: package session takes every value above store.Overlaid for a copy. For --backend to choose it, add
// its name to policy.Backends, and handle the name in session's setup.go and ground.go.
package backend
