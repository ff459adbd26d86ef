// Package gitdir knows how git lays a repository out in files. No other package knows loose refs, packed
// refs and reftables.
//
//	Layout    says where a repository is, and which paths are its state, its objects or its locks
//	Open      gives the Dir of a repository in a Tree of files: the real ones, or those of some layers
//	Read      returns parts of a Dir as a gitstate.State, however git stores them
//	Plan      returns the changes to files that lead from one state to another
//	Freezer   copies the real state, as of one moment, into a layer
//
// The state is all that git changes in place: HEAD, refs, reflogs, the index and the configuration. A part is one
// piece of the state, such as a ref. A task is a command that ws runs in a sandbox. A task sees an overlay: the real
// files, covered by layers of changed files.
//
// A task never sees the real state. The overlay has the frozen layer between the real repository and the
// workspace's layers, so the user's commits, locks and git gc change nothing under the task. Objects do show
// through, since an object never changes, unless there is a Censor.
//
// A frozen layer always shows one moment, though ws takes none of git's locks to make it. Suppose that the user
// commits during a freeze, after the index has been copied and before the branch has. The Freezer has noted the
// metadata of each file beforehand, and checks it again afterwards. The index differs, so the Freezer reads what has
// changed once more, and the task sees the new commit with the new index.
package gitdir
