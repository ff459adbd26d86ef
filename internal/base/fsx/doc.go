// Package fsx is file access for trees that somebody else may be changing.
//
// Every path is absolute and clean, and no call follows a symbolic link in any
// of its components: the parent is resolved to a descriptor, and the operation
// is made relative to that. Paths may be longer than PATH_MAX.
//
// FS is the one seam through which the journal and transactions do their I/O.
// Disk is the real thing; package crashfs is a stand-in that fails on demand
// and forgets what was not synced.
package fsx
