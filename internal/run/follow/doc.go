// Package follow watches the user's files while a task runs.
//
// A Witness knows what the real files held when the run began, and counts the saves since. That is how a run on live
// files can tell which versions its task may have seen. A Follower collects the changed paths, and decides when to
// have them passed on to the task. One command of a run is its follower at a time, and any other ws can Hurry it.
//
// What passing on means for a view is up to package session.
package follow
