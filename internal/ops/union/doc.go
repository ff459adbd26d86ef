// Package union reads and writes a workspace's files by path, from outside any sandbox. It is the part of "ws mount"
// that has nothing to do with FUSE; package mount is the rest. Paths are the real, absolute ones.
//
// A Tree works in one of two ways, depending on whether a task is running in its workspace:
//
//	              reads come from                    a change is
//	at rest       the layers, over the real files    stored as a layer, and recorded as a step (step.go)
//	a task runs   the task's own view                written into that view, as if by the task (running.go)
//
// A Tree also says which paths may have changed, so that its caller can keep what it has read (watched.go).
//
// # Invariants
//
//   - A Tree never changes a real file or an existing layer, and never follows a link.
//   - An editor runs git on these files outside any sandbox. So a file that could make git run a task's code, such as a
//     hook, is guarded: it is read from the real project, and can't be changed (guard.go).
//   - Every change is made with the workspace lock held, and with any running task paused.
//
// # Example
//
// With no task running, an editor saves a.go by writing a.go.tmp and renaming that over a.go. Write stores a layer with
// a.go.tmp, and records a step. Rename comes within two seconds, so it amends that step: it records the step again, on
// the same parent, with one changed file, a.go. "ws log" shows a single step for the save.
package union
