// Package detached lets a command outlive the user's terminal.
//
//   - The holder is the ws process that runs the command. It is an ordinary foreground ws, but in a session of its own,
//     on a pseudo-terminal. The holder also keeps the other end of that terminal, the master, and so reads all that
//     the command prints.
//   - The launcher is the ws that the user started. It starts the holder, and waits until the command runs.
//   - A viewer is a ws attach. It connects the user's terminal to the master, through the holder's socket.
//
// Each detached command of a workspace has a number, and a directory of that name in store.Folder.Terminals:
//
//	command     the command line, as the journal has it
//	socket      accepts connections for as long as the holder runs
//	output      the latest output
//	output.old  the output before that, once the first file has filled up
//
// # Invariants
//
//   - The holder always reads the master, so a command never waits for a viewer. A slow viewer skips ahead.
//   - Memory and disk use are bounded, whatever the command prints.
//   - A command has at most one viewer. That viewer is a process of the same user, and is in no sandbox.
//
// # Example
//
// The user runs "ws try --detach vim". Launch starts the holder, which calls Hold and then runs vim as it would in the
// foreground. Until vim has started, the holder shares the user's standard error, so the user sees any failure.
// Holder.Begin then lets the launcher return. Later, Attach gets the modes that vim has set and what vim has drawn, and
// the holder changes the terminal's size so that vim redraws. Holder.End sends the viewer the exit status.
package detached
