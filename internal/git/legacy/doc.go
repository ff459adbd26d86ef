// Package legacy converts what state formats 1 and 2 stored of git, as that is read. No other package knows them.
//
// A step of those formats has the files that its task left in a git directory, and beside them a fact for each
// ref that it moved. Now a step has neither: it has an entry for each part of git's state that it changed.
package legacy
