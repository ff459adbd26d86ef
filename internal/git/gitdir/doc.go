// Package gitdir knows how git lays a repository out in files. It is the only code that knows loose refs, packed
// refs and reftables.
//
//	Layout    says where a repository is, and which paths are its state, its objects or its locks
//	Open      gives the Dir of a repository in a Tree of files: the real ones, or those of some layers
//	Read      returns parts of a Dir's state as a gitview.View, however git stores them
//	Plan      returns the changes to files that lead from one view to another
//	Freezer   copies the real state, as of one moment, into a layer
//
// A task never sees the real state. Its overlay has the frozen layer between the real repository and the
// workspace's layers, so the user's commits, locks and git gc change nothing under it. Only the objects show
// through, since an object never changes.
package gitdir
