// Package early makes "ws try" start sooner. A program imports it only for its side effect: if the program's first
// argument is "try", the package starts booting a sandbox, as workspace.Anticipate does, but before the program's
// other packages are initialised. The program is then expected to run one command with Foreground set.
package early
