// Package native implements sandbox.Runtime with the host's kernel. It has three runtimes: Namespaces, GVisor, and
// LandlockOnly for machines that refuse user namespaces.
//
//   - Init is this same program, started again as the sandbox's first process. It is PID 1 of new user, mount, PID and
//     IPC namespaces. Under LandlockOnly it has no namespaces, and adopts orphans as a subreaper.
//   - A client is a ws process with a connection to init. The first client launches init. Later clients connect to the
//     control socket. The messages between them are in messages.go.
//   - The spawner is the one thread of init from which commands are forked. It has given up its capabilities, and
//     carries the seccomp filter and the Landlock rules, all of which the commands inherit.
//   - A guest is a command that runs under gVisor. The guest init is this program a third time, as the command's
//     parent there. The first guest init is also the keeper, which does init's work for gVisor's kernel as a whole.
//
// Init leaves most of its work to other packages: mounts builds the view, seccomp filters system calls, cgroup sets
// limits, and terminal lends and restores the user's terminal.
//
// # Invariants
//
//   - When the last client is done or gone, init kills every process that is left and exits. So nothing outlives a run,
//     even if ws is killed.
//   - Init tells the last client that its command has ended only when nothing can write to the view any more.
//   - Init's other threads keep their capabilities, which they need to copy up directories. So no command may reach
//     init: its memory can't be read, and it refuses connections from its own descendants.
//   - Init takes over while Go is still initialising packages, and pays for every package that comes before this one.
//     So nothing that this package imports may import net, net/netip or regexp. CI checks that.
//
// # Example
//
// For "ws try make", Launch starts init, which waits for its orders while ws reads the journal. Setup sends the Spec.
// Init builds the view while the spawner confines itself, and replies that it is ready. Run sends a runRequest with the
// three standard streams, and the spawner forks make. A second ws may now Attach, Join and Run a command of its own.
// When make exits and no other client holds the sandbox, init kills what make left behind, replies with a Result whose
// Last is set, and exits.
package native
