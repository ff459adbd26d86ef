// Package backend gives a run a writable view of a workspace, and turns what was
// written into a layer.
//
// A Snapshotter is one way to make such a view. Overlayfs mounts the workspace's
// layers over the real directories; Copytree copies the project. A view's life is:
//
//	Refusal   says beforehand why this way can't work here, if that is known
//	Prepare   makes the directories, and returns the mounts for a sandbox and the
//	          roots for the run's record; it is quick
//	Open      takes that record, in any process and after a crash too, and gives an Active
//	Fill      does any copying, before the task starts
//	Changes   tells what has been written so far, and Bases only what it replaced
//	Commit    seals that as a layer, once nothing can write; it can be repeated
//
// While its task is paused, a view can also be kept in use:
//
//	Scan         finds what has been written since the last checkpoint
//	Checkpoint   seals that by copying
//	Show         writes into the view what differs between its layers and others
//
// Every Snapshotter must pass the suite in conformance_test.go.
package backend
