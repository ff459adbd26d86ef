// Package gitcmd runs the git program.
//
// Git obeys a repository's configuration, and that can name programs to run. So git only ever runs on the real
// repository, or on an empty one from NewScratch that borrows objects. Nothing that a task wrote configures it.
package gitcmd
