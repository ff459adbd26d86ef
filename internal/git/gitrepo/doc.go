// Package gitrepo answers questions about the user's real repository: what git ignores, how git converts and merges
// files, what the commits hold, and which programs the configuration runs. Most answers come from the user's own git
// program, so that they agree with what the user sees.
//
// Start with [Around], which finds the [Repo] that a directory is in. In this package a path is absolute, and a name
// is relative to the top of the working tree, as git prints it.
//
// Whatever a task (a command in ws's sandbox) wrote is untrusted. Git reads a task's objects and .gitignore files only
// in an empty scratch repository, so no configuration of a task's can make git run a program.
package gitrepo
