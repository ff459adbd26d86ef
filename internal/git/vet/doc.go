// Package vet chooses the objects of a repository that a task with a strict profile may read.
//
// Such a profile hides an untracked .env. But git stash -u stores that file as a blob, and so does a git add that is
// taken back, and nothing says afterwards which file a blob came from. So the task gets none of the real objects
// directory. In its place the task gets packs that hold only what its own refs, logs and index lead to.
//
//	Tainted   finds the stashes that hold a secret, which the caller leaves out of the task's state
//	Files     returns the packs for a state, and the files of Git LFS that those point to
//	Missing   returns a pack of what a workspace's own commits and index need besides
//
// A real pack that holds nothing else is shared by a hard link. Git copies all other objects into new packs. The packs
// of one repository are kept in two layers, for each set of patterns that the user hides files by:
//
//	the base   most of the history; it grows in large steps, and outlasts a restart
//	the top    the rest of the history, and what is only staged; it is made again whenever those change
//
// # Invariants
//
//   - The package never writes to the repository, and its git reads none of the repository's configuration.
//   - The base has every object that its commits lead to, so a walk of new commits can stop at the base.
//   - What is only staged never enters the base. What was committed leaves the base once git gc has pruned it.
//
// # Example
//
// The user runs git add .env and git reset, and then commits a. The new commit, its tree and the blob of a go into the
// top. Nothing leads to the blob of .env, so no pack gets that blob, whether git keeps it loose or has packed it.
package vet
