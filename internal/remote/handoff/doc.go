// Package handoff takes a workspace to another checkout of the project, for "ws push" and "ws pull". A Departure turns
// the workspace's layers into an artifact (see package artifact), and an arrival turns an artifact into layers again.
//
// Here the state of a workspace means the sum of its layers: a base and a new version for each changed path, and the
// changes to the repository (a carry.Carried). For each step, an artifact holds the difference between the states
// before and after the step. That difference stays true however the layers have been merged or rebuilt since, and in
// any clone.
//
// # Invariants
//
//   - Hidden files, and files outside the project, are never carried. Ignored files, credentials and the user's
//     uncommitted lines are carried only if the user allows it (secrets.go, uncommitted.go).
//   - An artifact is hostile. An arrival writes only to a scratch directory and to new layers, and refuses any path
//     that leads through a link, into a git directory or into ws's state.
//   - A pulled workspace appears with all of its steps, or not at all.
//
// # Example
//
// In a workspace, step 1 edits a.go, and step 2 edits a.go again and adds b.go. Push folds the layers up to each step.
// The first blob has the base and the new version of a.go. The second has only the next version of a.go, and b.go. In
// another clone, Pull checks that the clone has the commits that the workspace builds on, reads each blob into a layer,
// and records two steps. An apply there merges a.go with that clone's own edits, starting from the carried base.
package handoff
