// Package policy decides what a task may do. A profile gives the defaults; the
// user's configuration, the project's and then the flags adjust them.
//
// The project's file comes with the code, so until the user trusts it, it can
// only tighten the sandbox.
package policy
