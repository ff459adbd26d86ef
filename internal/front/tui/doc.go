// Package tui is the interactive side of a review: the full-screen browser ([Browse]), the hunk-by-hunk prompt
// ([Ask]), and the user's own diff tool ([OpenInTool]).
//
// An "item" is what the user keeps or drops: one file's change, or a group of changes that only go together, such as
// git's state. To "keep" an item is to have it applied, and to "drop" it is to leave it pending. A "mark" stores such
// a decision, and whether the item was viewed, for the next review.
//
// The package writes nothing to the project. It returns a [Choice], which the caller applies in one transaction.
// A Choice carries the digest of the review that was shown, so nothing is applied that the user has not been shown.
//
// Suppose that the user drops one of two hunks in a.go, and presses "a" to apply. The browser reviews the workspace
// again. If a task has changed something meanwhile, it shows the new changes and applies nothing. Otherwise it
// returns a Choice whose Partial holds a.go with only the kept hunk, and stores a mark that keeps the other hunk out
// of later applies.
package tui
