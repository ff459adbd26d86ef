// Command ws runs any command over a project in a copy-on-write sandbox, shows
// what it changed, and applies that atomically or throws it away.
//
// The flags and wording are in internal/front/cli, and the work is done by package workspace.
// The tests here run the scripts under testdata/script.
package main
