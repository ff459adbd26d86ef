// Package store is the state directory: where things are in it, the locks on it, and
// the journal that says what exists.
//
//	signing-key
//	projects/HASH-OF-PATH/
//	  project      the project's path
//	  journal/     the records (package journal)
//	  paths/       all the paths of each record that has more than ten
//	  layers/ID/   what one step changed (package overlay)
//	  undo/ID/     what one transaction displaced, and how to put it back
//	  live/NAME/   a workspace's caches, /tmp and present run; see Live
//	  mounts/NAME  where a workspace is mounted (package mount)
//	  copies/      of the project, kept from runs on the copy backend
//	  jobs/        runs on a cluster that are not collected yet (package cluster)
//	  surveys/     where the files to hide were last found (package survey)
//	  turns/NAME   see below
//	  trash/
//
// State is the fold of the records since the last snapshot, and holds only each
// workspace's Head. Steps and undoable operations are found by scanning, when asked
// for. Callers get copies, and change the state only by recording an Event.
//
// # Locks
//
// They are flock(2) locks, and are taken in this order:
//
//	Line      one apply at a time, its checks included
//	Slot      one user of a check's workspace
//	Turn      one change to a workspace at a time: starting a run, an apply, a discard…
//	Pin       shared by all that build layers or read undo data; Collect takes it alone
//	Queue     one change to the real project at a time, from planning to commit
//	project   shared by Read, and exclusive in Update
//
// The project's lock is the only one that runs and reads in different workspaces
// contend for. So no copy, git process or callback happens under it: a Transact lets
// go of it while it stages, and notices are delivered once it is released.
//
// A run's Live.Lock is no part of the order, since nobody waits for it: it shows
// whether a command may still write.
//
// # Records
//
// Each type of Event is one type of record; events.go lists them. An apply, a gate's
// fixes, an export and the undo of files are instead the note of a transaction's
// commit record, so that the files and the workspace change in one instant.
package store
