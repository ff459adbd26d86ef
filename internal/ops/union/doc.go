// Package union reads and writes a workspace's files by path, from outside any sandbox.
// It is all of a mount that has nothing to do with FUSE. Paths are the real, absolute ones.
//
// A Tree follows its workspace between two conditions:
//
//	              reads come from                    a change is
//	at rest       the layers, over the real files    a layer, and a step (step.go)
//	a task runs   the task's own view                written there, as if by the task (running.go)
//
// No link is ever followed. Files that would make git run a task's code are the real
// ones in both conditions, and can't be changed; guard.go says which.
package union
