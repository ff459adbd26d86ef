// Package store manages the state directory: where things are in it, the locks on it, and the journal that says what
// exists.
//
// A Head is a workspace as it is now: its layers, its step number, and its Run if a task is running or has not been
// sealed yet. An Event is something that happens to a project, and is stored as one journal record. State is the result
// of replaying the records since the journal's last summary record. It holds each workspace's Head, but no history:
// steps and undoable operations are found by scanning the journal when they are asked for. A collection deletes what is
// no longer needed, as "ws gc" does.
//
// The state directory is $WS_HOME, or else ws in $XDG_STATE_HOME or ~/.local/state. It holds:
//
//	signing-key
//	images/        unpacked images, shared by all projects
//	projects/HASH-OF-PATH/
//	  project      the project's path
//	  identity     which directory the project is, so that the state can follow a move; see also moved and moving
//	  ref-prefix   where the project's refs are under refs/ws
//	  anchored     exists once the directories that lead to the journal have been synced
//	  trusted      the hash of the .ws.toml that the user trusts
//	  rulings      changes whenever the user grants or denies a host
//	  reserve      space set aside, so that a discard can be recorded on a full disk
//	  journal/     the records (package journal)
//	  paths/       all the paths of each record that has more than ten
//	  layers/ID/   what one step changed (package overlay)
//	  undo/ID/     what one transaction displaced, and how to put it back
//	  live/NAME/   a workspace's Folder: its caches, /tmp and present run
//	  conversations/NAME/  the conversation that each agent last held in a workspace
//	  mounts/NAME  where a workspace is mounted (package mount)
//	  copies/      copies of the project, kept from runs on the copy backend
//	  frozen/      notes that name the latest frozen git state (package gitdir)
//	  snapshots/   notes that name the latest snapshots (package ground); snapshots.git/ mirrors git's objects
//	  synced/      for each boot, the time before which all writes are durable
//	  jobs/        runs on a cluster that are not collected yet (package cluster)
//	  surveys/     where the files to hide, and git's copies of them, were last found
//	  turns/NAME   the workspace lock
//	  trash/       what the next collection deletes
//
// # Invariants
//
//   - The journal decides what exists. A collection may delete any layer or undo directory that no record or note
//     names.
//   - Callers get copies of the state, and change it only by recording an Event. events.go lists the events.
//   - A change to the real files is a transaction (package rollback), and its event is stored inside the transaction's
//     commit record. So the files and the workspace change in one instant.
//   - Read and Update first end any transaction that a killed process left open, so no caller sees half of a change.
//
// # Locks
//
// The locks are fsx.Locks, and are taken in this order:
//
//	the telling lock      LockTelling    one notice for an agent at a time, so that nothing is told twice
//	the apply lock        LockApplies    one apply at a time, its checks included
//	a slot                Slot           one user of an internal workspace, for checks or a replay of commits
//	the workspace lock    LockWorkspace  one change to a workspace: starting a run, an apply, a discard…
//	keeping layers        KeepLayers     shared by all that build layers or read undo data; Collect takes it alone
//	the real-files lock   LockRealFiles  one change to the real files at a time, from planning to commit
//	the project lock      Read, Update   shared by readers of the journal; a writer takes it alone
//
// The project lock is the only lock that runs and reads in different workspaces contend for. So no copy, git process or
// callback happens under it: Transact releases it while files are staged, and notices are delivered after it is
// released.
//
// A workspace's run lock (Folder.OpenLock) is no part of the order, since nobody waits for it. It shows whether a
// command may still write. Nobody waits for a slot either, so a replay can take one while it holds the workspace lock.
//
// # Example
//
// ws try takes the workspace lock, and records RunStarted with a Head that has a Run. When the task ends, ws builds a
// layer inside KeepLayers, and records Stepped with a Head that has the new layer and no Run. ws apply takes the locks
// in order, and calls Transact with the event Applied, which closes the workspace. The layer stays, because the
// record's undo data names it, until Collect lets that operation expire.
package store
