// Package native holds the runtimes that are built on the host's kernel.
//
// Launch starts this same program again as "init": PID 1 of new user, mount, PID
// and IPC namespaces. Init gets a Spec over a socket, builds the filesystem
// view, and then starts a Command for each client that asks, the launcher and
// any that Join later. When the last client is done or gone, init kills what is
// left and exits, so nothing outlives a run even if ws is killed.
//
// Init keeps its capabilities, to lift directories for rename(2). Commands are
// forked from one thread of it that has given them up and carries the seccomp
// filter and Landlock domain, which the commands inherit.
//
// Init takes over while packages are being initialised, and so pays for all that come before this
// one. Importing net or net/netip would put it behind those that compile regular expressions.
//
// Under GVisor, each command has a runsc and a deputy between it and init.
//
// Where user namespaces are refused, init is a plain subreaper, and Landlock
// alone keeps commands from writing outside the directories that Spec grants.
package native
