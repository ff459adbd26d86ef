// Package gitmerge connects a workspace's entries with the merge of git's state.
//
// A task changes git's state as files, but to merge those would be wrong: git status rewrites the index, and
// git gc moves every ref. So a workspace keeps what the files mean. Each part of the state that a step changed is
// a Virtual entry, from the part as the step found it to the part as the step left it.
//
//	Seal      reads those two views from a step's files, and never from the real repository
//	Resolve   has package gitstate merge them with the user's view, and package gitdir plan the result
//
// Resolve serves a review, an apply and an undo, where the user's view is the real one. It also gives a task its
// view, and there the user's view is the frozen one. It adds what a merge of values can't know: the objects that a
// result needs, and the base of the working files in a workspace that stands still (still.go and course.go).
package gitmerge
