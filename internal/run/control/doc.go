// Package control is what any ws process can do to a workspace's run, whichever process started that run.
//
// A run is one sandbox over a workspace, shared by all commands that overlap in time. Its view is the files that its
// task sees. To seal is to turn what the task wrote into a layer, and to record that as a step. A workspace with no run
// is at rest. A run is warm if its sandbox is kept between commands (session.WarmSandbox). Package session is the life
// of one command, and builds on this package. [Isolations] lists the pairs of a backend and a runtime that a run can
// have.
//
//	Current, Entries, Tasks    read a workspace, running or not
//	AtRest, WhenAtRest, Visit  have a workspace to oneself
//	Checkpoint, WhilePaused    work on a run while its task is paused
//	Kill, Terminate, Approve   stop a task, or change the hosts that it may reach
//	Join, Seal, Finish         enter a run, and end it
//
// The commands of a run are its members ([Member]). Each agent among them has a [Turn] of its own.
//
// # Settling
//
// A run is recorded in the journal before its command starts, and the ws of each command holds the workspace's run
// lock until its step is recorded. So a recorded run whose lock is free has lost its ws, and whoever comes next seals
// it. A workspace is always in one of these conditions:
//
//	run recorded   run lock   sandbox    the workspace is
//	no             -          -          at rest, if its folder has no directory of a run
//	no             held       -          starting, or tidying up after its step
//	no             free       -          left with the directory of a run by a crash
//	yes            held       answers    running
//	yes, warm      held       answers    idle, if it has no command: readers see it at rest, and others end the run
//	yes            held       gone       being sealed
//	yes            free       -          dead: its ws was killed
//
// To settle a workspace is to bring it to rest, or else to find it running. Whatever changes a workspace settles it
// first, and holds the workspace lock throughout, so that no run can start meanwhile.
//
// # Working on a paused run
//
// The layers of a mounted view can't change. So from its first checkpoint, or from the first time that ws writes into
// its view, a run has a listing: the metadata of the view's files at an instant when the view showed just what the
// workspace's layers say. The task's changes are whatever differs from that listing. store.Phase names the conditions
// that a view can be in. For example, "ws apply --live" does this:
//
//	pause        no process of the task runs, so the files are those of one instant
//	checkpoint   what differs from the listing is copied into a layer, and becomes a step
//	apply        the workspace and the real files change, as they would at rest
//	update       the view is written to wherever it differs from the result, and a new listing is recorded
//
// If that ws is killed on the way, the sandbox resumes by itself. Each write into the view was noted beforehand, so
// none counts as the task's change. If the workspace had changed already, the note store.MayLag makes the task's own
// ws finish the update.
package control
