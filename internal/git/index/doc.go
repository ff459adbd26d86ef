// Package index reads and writes git's index, the file that lists what is staged.
//
// The package does no I/O and never runs git, so it is safe on a file that a task wrote.
package index
