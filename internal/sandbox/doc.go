// Package sandbox says what it is to run confined commands. Its subpackages do it.
//
// A Runtime is one way of confining them, and a Sandbox is one client's hold on one
// confined place. The life of a sandbox is:
//
//	Launch   returns at once, so that booting overlaps the caller's own work
//	Setup    builds what a Spec describes, and names the Gaps that it can't close
//	Run      runs the client's one command
//	Close    lets go; or Wait, for the client whose Result was the Last
//
// Meanwhile other processes can Attach, and then Query, Pause, Kill, or Join and Run a
// command of their own. When the last client is done or gone, all that is left in
// the sandbox is killed, so nothing outlives a run even if ws does not.
//
// Every Runtime must pass the suite in package sandboxtest.
package sandbox
