// Package catchup brings a workspace's view up to date before a run.
//
// A workspace's layers are changes to the project as it was, and the project moves
// on. Mounted as they are, they would show a mix of two moments that never existed: an
// old index beside a new HEAD, say, from which the next commit takes back the user's.
// So one more layer goes on top, the catch-up. It holds whatever differs between the
// layers and what applying them would give, as package review works that out.
//
//	Make     returns the catch-up for a run
//	Last     returns the one before, which will do if nothing has changed
//	Adopt    returns the part of it that a step has built on
//
// A catch-up is no step, and no part of the workspace's changes. If the user takes an
// edit back, the next one is made without it. Only where a task goes on to change a path
// does the merge become its new base.
//
// To know that nothing has changed takes a stat for each pending path, and one for a
// directory that is wholly new. The list of those is kept beside the workspace; see memo.go.
package catchup
