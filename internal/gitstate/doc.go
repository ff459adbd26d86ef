// Package gitstate understands a git directory well enough to merge one.
//
// A task's changes to .git are files like any other in its layers, but merging
// them as files would be wrong: git status rewrites the index, and git gc moves
// every ref and object. So Annotate, when a step is sealed, works out what the
// step meant, and Resolve, when it is applied, turns that into changes to the
// repository as it is then.
//
// The same merge gives a task its view; view.go has what differs. line.go explains a
// workspace whose task has moved HEAD, and reftable.go the other storage of refs.
//
// The git program is only ever run on the real repository's configuration, or
// on an empty one of our own. Formats that a task wrote are parsed here.
package gitstate
