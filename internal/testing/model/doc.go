// Package model holds the tests in which the user and tasks both act, at random.
//
// A scenario is a seeded run of operations on a real project: tasks, the user's
// edits before, during and after them, and every command that moves pending work,
// at rest and while a task keeps running.
// Beside it a model keeps what each task changed, learnt from listings that the
// task makes of its own view, and never from ws. After every operation:
//
//   - only an apply or undo that succeeded has changed the project;
//   - each workspace's review holds all its pending changes, and reverts nothing of the user's;
//   - an apply or undo has kept both sides' changes, except the losing side's in a
//     conflict that was named;
//   - an apply has done what the review's patch does;
//   - a task sees the files that applying would give, or in a workspace that stands still what the last task left;
//     and its commits take back none of the user's;
//   - no conflict marker is in the project, and git fsck passes.
//
// Every line that anyone writes is unique, so a file is a set of lines, and a
// change is kept if the lines that it added are there and those it removed are not.
// Once the user moves HEAD beside a workspace that stands still, or stashes beside one with commits, the model can't
// tell a file's base, and judges each line by itself. TestParted judges that case more closely.
// Refs, stashes and index entries are listed as if they were files.
//
// TestParted follows commits. Both sides commit, switch and stash from one start, with uncommitted lines about. The
// test then derives, from each side's files, HEAD and stashes, which lines a sync and an apply must leave.
// TestClean needs no model. Both sides commit all that they do, so git status must never have anything to say.
// TestBusyDay has an agent, a user and ws commands all act at once.
// TestRefs has both sides move, delete and pack many refs in every order, and wants each as its mover left it.
//
// A failure prints the seed and the operations. To run one seed, or many:
//
//	go test ./internal/testing/model -seed 7 -keep
//	go test ./internal/testing/model -for 20m -timeout 0 -v
package model
