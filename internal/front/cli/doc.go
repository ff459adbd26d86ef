// Package cli is the ws command line. It turns flags into calls of package workspace, and the results into text or
// JSON. It holds no logic of its own, so a program that uses package workspace can do whatever ws does.
//
// A "command" describes one verb, such as apply: its flags, its help and its action. A "call" is one invocation: the
// parsed flags and arguments, with the methods that print.
//
// Take "ws -w fix apply src --json". [Main] passes the arguments to call.parse (args.go), which finds the command
// and puts the flags in the order that the flag library needs. applyAction (apply.go) builds the options and calls
// Workspace.Apply. The action hands call.report (output.go) both a function that prints text and the values for JSON,
// and --json chooses between them. If the action returns an error, run (main.go) prints the error with its next
// step, and turns its kind into the exit status.
//
// Every command keeps to these rules:
//
//   - Results go to standard output. Messages go to standard error through call.say, which escapes control codes.
//   - With --json, the result or the error is one JSON object on standard output.
//   - A command that has made its change does not fail because its output can't be written.
//
// To add a command, write a file like fork.go, and list the command in main.go. docs/cli.md and the manual page are
// generated from that list by reference_test.go.
//
// To add a front end, write a package beside this one, and a command here that starts it, as mcp.go does. Of ws's
// packages, a front end may import only workspace, review, overlay, and those under front/, format/ and base/. Whatever
// else it needs must first become part of package workspace. workspace/layout_test.go checks that.
package cli
