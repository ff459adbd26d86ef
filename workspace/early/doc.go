// Package early is imported for its effect, by a program whose first argument is "try" when it is about
// to run one Foreground command. It is workspace.Anticipate, before the program's other packages are initialised.
package early
