// Package session is the life of a run: it starts a workspace's sandbox or joins it,
// runs a command there, watches what that changes, and seals the changes as a step.
//
//	Run       all of that, for one command
//	Current   a workspace's head, and whether a task is running; it waits for nothing slow
//	AtRest    exclusive use of a workspace that has no run
//	Kill, Tasks
//
// A run is recorded before its command starts, and its ws holds the workspace's live
// lock until the step is recorded. So a recorded run whose lock is free has lost its
// ws, and whoever comes next seals it. settle.go has all the cases.
//
// How files are isolated and how processes are confined is up to a snapshot.Snapshotter
// and a sandbox.Runtime. way.go lists the pairs that are tried in turn, and runtime.go
// swaps in the runtime that a command asks for by name.
package session
