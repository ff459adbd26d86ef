// Package gitstate is git's state as a value, and the one merge of three such values.
//
// A repository's state is all that git changes in place: HEAD, the refs and their logs, the index, the
// configuration, and the files of a merge or rebase that is half done. Objects are not state, since they never
// change. Each piece of the state is a part, and a State holds parts by name.
//
// A task is a command that ws runs in a sandbox, on a private copy of the state. Meanwhile the user goes on working
// in the real repository, so the two sides' changes must be merged when the user applies the task's work.
//
// Suppose that a task commits on main while the user makes the tag v1. There are three states:
//
//	                   base   task   real   merged
//	refs/heads/main    c1     c2     c1     c2
//	refs/tags/v1       -      -      c1     c1
//
// The base is what the task began with, and real is the user's repository now. Merge makes in the real state the
// changes that lead from the base to the task's. A part that only one side changed is that side's, and the other
// files of this package have the rules for a part that both changed.
//
// Nothing here reads a file or runs a program. Package gitdir reads states and writes them, and what the merge
// must know about commits comes from the caller, through the interface Objects.
package gitstate
