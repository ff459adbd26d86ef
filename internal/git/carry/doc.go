// Package carry takes what a workspace does to a git repository to another clone, for ws push and ws pull.
//
// A workspace's entries only make sense in the clone where they were made: they hold whole index files and reflogs.
// Suppose that a task commits c2 on main, which was at c1. [Carry] reduces the entries to a [Carried], which says that
// main and HEAD move from c1 to c2, and which index entries change. A [Packer] writes c2's objects as a pack. In the
// other clone, an [Arrival] checks both, and builds entries again, with an index and reflog lines for that clone.
//
// Only branches, tags, HEAD and staged files are carried. Nothing that arrives is trusted.
package carry
