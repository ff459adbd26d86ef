// Package staged reads what is about to be committed, for the gate, which checks a commit before git makes it.
//
// The working files need not be what is committed. Suppose that the user stages a, edits a again, and leaves b
// untracked. [Read] returns a Commit whose Changes lead from HEAD's a to the staged a. Its View has two entries, which
// put the staged a back and delete b. A sandbox with those entries over the working tree shows the checks exactly
// the commit. Reading never changes the working files or the index.
package staged
