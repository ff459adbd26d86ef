// Package mount shows a workspace as an ordinary directory, through FUSE.
//
// Start runs this program again in the background, as the server, and Stop ends that.
// The server holds a lock on a file in the state that says where the mount is, so
// that any command can tell a live mount from what a dead one has left.
//
// Package union knows what the files are. This one knows what a kernel expects of them:
//
//	filesystem.go   what all requests share, and the refusal of those from tasks
//	node.go         names and metadata
//	change.go       changes to those
//	handle.go       open files
//	draft.go        what has been written to a file and not saved yet
//
// The mount itself is always in a directory that sandboxes replace with their own; see place.go.
package mount
