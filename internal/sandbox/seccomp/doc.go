// Package seccomp filters the system calls of a sandbox's commands, and passes some of them to init, the sandbox's
// first process.
//
//   - The filter is a BPF program that the kernel runs for each call. It allows the call, refuses it, or reports it.
//   - A reported call waits until init has read it from a descriptor, the listener, and has answered.
//   - An ABI is one numbering of the system calls. An amd64 machine also accepts that of i386.
//   - A metadata call changes a file's mode, owner, times or attributes.
//
// The filter refuses calls that serve mostly to attack the kernel or to reach past the sandbox. It reports renames and
// links, which an overlay needs help with, and calls that sync a file, which a volatile overlay ignores. In a sandbox
// without mounts it also reports metadata calls, because Landlock has no say in those.
//
// # Invariants
//
//   - Every ABI of the machine is filtered. A call from any other ABI kills the process.
//   - Nothing that protects the host depends on checking a path and then letting the call go on, since the command
//     could swap the path meanwhile. For a metadata call, init opens the file, checks the open file, and makes the
//     change itself. The other reported calls go on, and the kernel decides whether they are allowed.
//
// # Example
//
// In a sandbox without mounts, a command runs "chmod 777 ~/.bashrc". The filter reports the call. Serve reads the path
// from the command's memory, opens the file, and asks Supervisor.MayChange about the path of the open descriptor. The
// file is not in a directory that the command may write to, so chmod fails with EACCES.
package seccomp
