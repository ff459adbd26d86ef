// Package gate runs the project's configured checks on changes before the changes are applied or committed.
//
//	Apply                         pending.Apply, once the checks pass on the project as the apply would leave it
//	Commit                        the checks and findings on exactly what git is about to commit
//	InstallHook, UninstallHook    the pre-commit hook that runs "ws gate", and so Commit
//
// A check is a shell command from the configuration. A fixer is a check whose edits are kept, such as a formatter. A
// scanner is a check that prints SARIF, and whose results on changed lines become findings.
//
// # Invariants
//
//   - Checks run in a throwaway workspace, whose layer turns the real project into the tree that is being judged. So
//     nothing is stashed, and a check can't change a real file.
//   - A check sees only what will be committed or applied. Any other edit by a fixer, except to an ignored file or to
//     git's state, is taken back before the next check runs. An apply keeps no fixes at all.
//   - An apply's checks are confined at least as the client that asked for the apply is. Unless the user has named a
//     profile for them, they are also confined as the workspace's tasks were.
//   - Fixes reach the index and the working files in one transaction, and only if the commit may go ahead.
//
// # Example
//
// The user has staged one edit to a.go, has left a second edit unstaged, and runs git commit. The hook calls Commit,
// which builds a throwaway workspace in which a.go has the staged content. A formatter, which is a fixer, rewrites a.go
// there, and the other checks then run side by side on the formatted file. They pass, so Commit puts the formatted a.go
// into the index, and merges the formatting into the real a.go, which keeps the unstaged edit.
package gate
