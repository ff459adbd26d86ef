// Package pending reads, applies and drops a workspace's pending changes: the changes that tasks have made in the
// workspace, and that have not reached the user's real files.
//
//	Review, Between, Show, List, Log    read the changes, even while a task runs
//	Apply, Undo                         change the real files, in one transaction (Transact)
//	Discard, Rewind, Fork               change or copy the workspace, in one journal record
//	Collect, CollectImages              delete what no workspace needs
//
// A head (store.Head) is a workspace as it is now. Folding the head's layers gives its entries, one for each changed
// path. A plan (plan.Plan) is those entries merged with the real files, and a review (review.Review) is a plan with its
// findings.
//
// # Invariants
//
//   - An operation takes effect in the instant at which its journal record is written. A failure before that record
//     leaves at most some unused layers, which the next collection deletes.
//   - An apply writes all of the chosen changes or none. The record that commits the new files also holds the
//     workspace's new head, so a change is never both applied and pending, and never neither.
//   - If checks are configured, an apply writes only a plan that the checks have seen, unless the user skips them.
//   - A change that the user has dropped does not become real through git's index or a commit (dropped.go).
//   - After a partial apply or discard, no build output looks up to date for a source that it was not built from
//     (times.go, generated.go).
//
// # Example
//
// A task has edited a.c and b.c, and the user runs "ws apply a.c".
//
//  1. Apply takes the workspace lock, through control.AtRest, and then the real-files lock.
//  2. Apply folds the layers into two entries, chooses the entry for a.c, and sets the entry for b.c aside.
//  3. plan.Make merges the task's a.c with any edits that the user has made since, and the plan is inspected for
//     findings. A conflict or a blocking finding ends the apply here.
//  4. Apply builds a new layer that holds only b.c.
//  5. Transact swaps the merged a.c into place. Its commit record gives the workspace the new layer, and names the old
//     head and the displaced a.c, which Undo needs.
package pending
