// Package gitcmd runs the git program.
//
// Git obeys a repository's configuration, which can name programs to run, and a task (a command in ws's sandbox) can
// write a configuration of its own. So git only ever runs on the user's real repository, or on an empty one from
// [NewScratch] that borrows objects. Nothing that a task wrote configures git.
package gitcmd
