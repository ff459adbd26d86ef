// Package legacy converts git's state in workspaces that were saved in ws's older on-disk formats, 1 and 2. The
// conversion happens on reading, so no other package needs to know how those formats stored git's state.
//
// A workspace is saved as steps, and a step is a list of entries, each the change of one path. An old step has
// entries for the files that its task (the sandboxed command) left in a git directory, and a "fact", an entry that
// is no file, for each ref that the task moved. A current step has instead an entry for each changed part of git's
// state, such as a ref or the index. Package gitstate explains parts.
package legacy
