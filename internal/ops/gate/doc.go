// Package gate runs the project's checks on changes before they count.
//
//	Apply    pending.Apply, once the checks pass on the project as it would then be
//	Commit   the checks and findings on exactly what git is about to commit
//	InstallHook, UninstallHook
//
// Checks run in a throwaway workspace, whose one layer turns the real project into the
// tree that is being judged. So nothing is stashed, and a check can change nothing
// real. A fixer is a check whose edits are kept: Commit takes them out of that
// workspace and into the index and the working files, in one transaction.
package gate
