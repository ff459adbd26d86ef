// Command ws runs any command over a project in a copy-on-write sandbox, shows
// what it changed, and applies that atomically or throws it away.
//
// Each file here is one command's flags and wording. The work is done by package workspace.
package main
