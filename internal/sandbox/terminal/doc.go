// Package terminal lends the user's terminal to a command in a sandbox, and puts the terminal back in order however the
// command ends.
//
//   - A terminal's modes are its termios settings, such as echo and raw input.
//   - A job is a process group, as a shell sees it. The terminal belongs to one job at a time: the foreground job.
//   - The client is the ws process that the user started. Init is the sandbox's first process; see package native.
//   - A Loan is the client's side: it records the modes before the command starts, and restores them afterwards.
//   - A relay is a new pseudo-terminal, whose input and output the client copies. A command that joins a running
//     sandbox needs a relay, because it is in another session, where the user's terminal can't be its controlling
//     terminal.
//   - A Rescue is init's side: it restores the modes if the client is killed. The client keeps it informed with Notes.
//
// # Invariants
//
//   - The modes are restored only if the client's job is in the foreground. Otherwise they are another program's.
//   - The modes are left alone if another program, such as a pager later in the pipeline, may have set them.
//   - The screen is reset only after a command was killed or has crashed. A command that ends normally tidies up
//     itself.
//
// # Example
//
// The user runs "ws try vim". Lend records the shell's modes, and Begin sends init a Note and the terminal's
// descriptor. Vim switches to raw input and the alternate screen, and is then killed by the time limit. End finds that
// the modes have changed and that the command was stopped, so it restores the modes and resets the screen. Had ws
// itself been killed, init would have called Rescue.Abandon and Rescue.Finish, with the same effect.
package terminal
