// Package pending is what can be done with a workspace's changes once a task has made them.
//
//	Review, Show, List, Log    read them, during a run too
//	Apply, Undo, Export        change the real project, in one store.Transact
//	Discard, Sync, Rewind      change the workspace, in one record
//	Fork, Collect
//
// Each change follows the same steps. It gets the workspace from session.AtRest, folds
// its layers into entries, has package review compare those with the project, and
// records one event. Nothing is different until that record, so a failure before it
// needs no clearing up beyond what the collector does.
package pending
