// Package session is the life of one command: it starts the workspace's sandbox or joins it, runs the command there,
// and seals what the command changed as a step. Run does all of that.
//
// A run is one sandbox over a workspace, shared by all commands that overlap in time. Its view is the files that the
// commands see. Package control has what any ws process can do to a run, such as pausing or killing it.
//
// The ground is what lies beneath the workspace's layers: the real files, or a snapshot of them (package ground). To
// catch up is to merge the user's later edits into the view (package catchup). An isolation pairs a backend, which
// makes the view, with a runtime, which confines the processes; control.Isolations lists them, best first. Package
// store describes the locks.
//
// For example, "ws try make" goes through these phases:
//
//	resolve   work out the policy from the flags and the configuration (task.go, policy.go)
//	enter     take the workspace lock, and join the sandbox if one is running (enter.go)
//	start     otherwise catch up with the project, lay the ground, build a sandbox with the best isolation that
//	          works here, and record the run (start.go, catchup.go, ground.go, setup.go)
//	execute   run make, while helpers record bases and pass on the user's saves (run.go, helpers.go)
//	seal      the last command to end seals the run; an earlier one makes a checkpoint and leaves (seal.go)
//
// Invariants:
//   - The run is recorded before its command starts, and the run lock is held until the command's end is recorded or
//     another command of the run takes over. If ws is killed, the next ws can therefore find the run and seal it.
//   - A command joins only a sandbox that was built from the same settings. A command that asks for no settings
//     takes those of the running sandbox, unless they are looser than its own (visitor.go).
//   - A fallback isolation never has a weaker runtime than the command asked for, and the user is told what it lacks.
//   - However a command ends, its changes are kept. Cancelling the context stops the command, and not the sealing.
//
// A WarmSandbox keeps a sandbox between commands. A Plan is a command that is to run on another machine, and has
// nothing to do with package plan.
package session
