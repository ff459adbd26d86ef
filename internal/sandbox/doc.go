// Package sandbox defines how ws runs confined commands. It holds the interfaces and their data; package native
// implements them.
//
//   - A sandbox is one confined place, in which one or more commands run.
//   - A Runtime is one way of making sandboxes, such as with namespaces or with gVisor.
//   - Init is a sandbox's first process, which builds the sandbox and starts the commands.
//   - A client is a ws process that is connected to a sandbox. A Sandbox value is one client's connection.
//   - The view is the tree of files that the commands see. The real files are the user's, outside the sandbox.
//   - The control socket is the Unix socket at which more clients can connect.
//
// The first client makes these calls:
//
//	Launch   returns at once, so that the sandbox boots while the caller does its own work
//	Setup    builds what a Spec describes, and names the Gaps that this kernel leaves
//	Run      runs the client's one command
//	Close    lets go of the sandbox; or Wait, for the client whose Result was the Last
//
// Meanwhile other processes can Attach, and then Query, Pause, Kill, or Join and Run a command of their own. When the
// last client is done or gone, every process that is left in the sandbox is killed. So nothing outlives a run, even if
// ws is killed.
//
// Every Runtime must pass the suite in package sandboxtest. The other packages in this folder are the parts from which
// native is built (mounts, seccomp, cgroup, terminal, gvisor and rawfd), and helpers with which a caller prepares a
// sandbox (image, hostfiles and stdio).
package sandbox
