// Package gitrepo asks the user's git about a real repository: what it ignores, how it converts and merges files,
// what its commits hold, and which programs its configuration runs.
package gitrepo
