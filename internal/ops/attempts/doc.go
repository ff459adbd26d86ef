// Package attempts runs one command several times, each time in its own fork of a workspace, so that the user can
// compare the results and apply the best. One such run is an attempt. This is "ws try --attempts"; package cluster does
// the same on Kubernetes.
//
// All attempts start from the same changes, and none changes the original workspace or sees another's files or
// servers.
//
// For example, three attempts on the workspace "fix" fork it as fix-1, and fork fix-1 as fix-2 and fix-3, before
// any command starts. The command then runs in each fork, with WS_ATTEMPT set to 1, 2 or 3. Its output goes to a file
// in the fork's folder, which Output reads.
package attempts
