// Package mount shows a workspace as an ordinary directory, through FUSE, so that an editor can open it.
//
// Start runs this program again in the background, as the server, and Stop ends the server. The server holds a lock on
// the mount file, a file in the state directory that says where the mount is. By that lock, any command can tell a
// working mount from the remains of a server that has died.
//
// Package union decides what the files are. This package gives them the behaviour that the kernel expects:
//
//	mount.go, server.go    starting and stopping the server; its main loop
//	place.go               where the mount point is
//	fusermount.go          the program that mounts and unmounts
//	filesystem.go          what all requests share
//	node.go, change.go     reading names and metadata; changing them
//	handle.go, listing.go  open files; open directories
//	cache.go, settle.go    what the kernel may keep; making the kernel forget what has changed
//	await.go               how a command waits until the kernel has forgotten
//	announce.go, herald.go waking the watchers of files that have changed from outside
//	raw.go                 the parts of the protocol that go-fuse's nodes don't reach
//	draft.go, reftable.go  drafts: private copies of the files that are open for writing
//	link.go                symbolic links that would lead out of the mount
//
// # Invariants
//
//   - Requests are served one at a time, since a union.Tree is not safe for concurrent use.
//   - A write goes to a draft. The workspace gets the draft when the file is closed or synced.
//   - The kernel keeps a name, its attributes or a listing only while the tree watches the directory. It keeps a file's
//     pages only if, at the next open, the file is the same version.
//   - When a command that changes files returns, the kernel has forgotten the old files. If the server takes more
//     than ten seconds for that, the command returns with a warning.
//   - A task can't use a mount, through which it would see hidden files and other workspaces. The mount point is in a
//     directory that every sandbox replaces with its own, and requests from tasks are refused as well. Every open
//     is a request, so what the kernel keeps gives a task no content and no listing.
//
// # Example
//
// An editor opens a.go in the mount for writing. Open copies the workspace's a.go into a draft, and the editor's writes
// and reads go to the draft. When the editor closes the file, Flush passes the draft to union.Tree.Write, which records
// a step; any error becomes the result of close(2). Release then deletes the draft.
//
// The user then runs ws discard, which ends by calling Await. The server loads the workspace again, and finds that a.go
// is no longer the version that the kernel was told of. The server makes the kernel forget a.go, and lets ws discard
// return. A helper process, the herald, then touches a.go in the mount, which wakes the editor's file watcher.
package mount
