// Package staged reads what is about to be committed, for the gate: the staged changes, and the files that turn
// the working tree into a checkout of the index.
package staged
