// Package export turns a workspace into a git branch, for "ws export". The branch has the task's own commits, and
// one more commit for whatever the task left uncommitted.
//
// # Invariants
//
//   - The real repository gains only objects, and the branch moves. The user's files, index and HEAD don't change,
//     and the workspace keeps its changes.
//   - An export never drops a commit that the user has added to the branch.
//   - The last commit holds the task's edits, and not the user's uncommitted ones. Where the two can't be told apart,
//     the user gets a notice, called a caveat, that names the file.
//
// # Example
//
// The user has an uncommitted edit at the top of a.go. A task then adds a function at the bottom, so the workspace's
// a.go has both edits. Run copies any git objects that the task made into the repository, and reads the workspace's
// HEAD commit into a temporary index. It takes the difference between the a.go that the task found and the a.go that
// the task left, and makes that edit in the committed a.go (files.go). It commits the result, and moves the branch
// last (target.go).
package export
