// Package workspace runs commands over a project without letting them change
// it, and then shows, applies or drops what they did. It is the whole of ws as
// a library: the command line and the MCP server use nothing else.
//
// A Project is a directory. A Workspace is a named set of pending changes over
// it. Each Run is a step, and a checkpoint that Rewind and Fork can return to.
// Review says what Apply would do to the project as it is now; Apply does all of
// it or none; Undo takes that back.
//
// The sandbox is this same program, started again, so main must begin with:
//
//	workspace.Init()
//
// Projects and Workspaces hold no open files and are safe for concurrent use,
// from any number of goroutines and processes. Errors match one of ErrUsage,
// ErrConflict, ErrBlocked and ErrRunning where the caller can act on that, and
// Explain gives any of them a next step. When a method fails, the project is as
// it was.
//
// The package needs Linux; elsewhere it is empty.
package workspace
