// Package watch tells which paths of some directory trees have changed.
//
// A Watcher puts an inotify watch on every directory of the trees. It is used in one of two ways:
//
//	in the background   New, and Run in a goroutine. Wake signals changes, Take collects them, and Saves
//	                    counts how often a file was saved. Package follow works this way.
//	on demand           Open, and then Changes whenever the caller needs to know. No goroutine runs.
//	                    session.WarmSandbox asks this way before each command.
//
// The invariant is the same for both: once Flush or Changes returns, every change that was made before the call has
// been reported, either at its own path or at a directory above it. That holds because the kernel queues an event
// before the system call that caused it returns, and because a new directory is watched before it is listed.
// There is one exception: in the background, a write counts as a change only when its file is closed.
//
// The two differ where inotify falls short. In the background, a Watcher sweeps: it walks the trees for newer ctimes.
// A sweep finds what happened before the watches were set, what an overflow of the kernel's queue has lost, and, by
// polling, everything once the watches have run out. In a sweep, a deletion shows only as a change of its directory.
// On demand, a Watcher reads no ctimes. It reports the roots after an overflow, and fails when the watches run out.
//
// A directory's watch hears no write through a memory mapping, or through a hard link elsewhere. The type Files finds
// those writes.
//
// For example, the user runs "mkdir -p new/deep; echo > new/deep/f". The kernel may report only "new", since nothing
// watches that directory yet. The Watcher then watches "new" and "new/deep". In the background it reports all three
// paths, and on demand it reports "new", which stands for everything inside.
//
// Dirs is a smaller tool, for a mount: it watches only the directories that it is given.
package watch
