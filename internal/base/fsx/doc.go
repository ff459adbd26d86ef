// Package fsx provides file access that is safe in a tree which another program may be changing. An entry is anything
// that has a name in a directory: a file, a directory, a symbolic link or a special file.
//
// # Invariants
//
//   - Every path is absolute and clean. A path may be longer than PATH_MAX.
//   - No call follows a symbolic link, in any component of a path. The parent directory is opened with openat2(2),
//     which refuses links, and the operation is made relative to that descriptor.
//   - Reading an entry leaves its mode alone, even if the mode forbids reading. unreadable.go says how, and gives the
//     one exception.
//
// For example, ws is about to delete /project/build/out, and a task has just replaced build with a link to /home/me.
// os.Remove would delete /home/me/out. Disk.Remove fails with ELOOP, because it can't open /project/build without
// following the link.
//
// # File systems
//
// The journal and transactions do all their I/O through the interface FS. Disk is the real file system, Roots is the
// files of a running sandbox, and package crashfs has an FS for tests that fails on demand and forgets what was not
// synced.
//
// The package also holds what most users of files need: comparing paths, hashing content (Hash), locks between
// processes (Lock), and the clock that stamps files (WaitForTick).
package fsx
