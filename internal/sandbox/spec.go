package sandbox

import "time"

// Spec describes a sandbox.
type Spec struct {
	Mounts []Mount // parents first
	Limits Limits
	// Meter lists the directories whose growth counts against Limits.Disk.
	Meter []string
	// Strict also seals the host's sockets with Landlock. The kernel then
	// refuses all mounting, which rules out nested sandboxes.
	Strict bool
	// SwitchUsers lets root become other users and give them files.
	// If there are no others, that succeeds and does nothing.
	SwitchUsers bool
	// Offline, without namespaces, forbids internet sockets.
	Offline bool
	// Forward lists loopback addresses to listen on, for clients to serve.
	Forward []Address
	// Warm means that the first client runs no command, and only keeps the sandbox for those that join.
	// Whenever the last of them ends, so do all processes.
	Warm bool
	// Files are made in the sandbox's own /run. A runtime without mounts can't have any.
	Files []File
	// Searched lists the directories of the first command's PATH, which must not go with the host's /run.
	Searched []string
	// Outputs are the files that the first command's streams write to.
	// A runtime without mounts lets it open those again.
	Outputs []string
	// Kept lists directories that must stay as they are, even if they are where any program can write.
	Kept []string
	// Terminal is the device that the first command will be talking to, if any.
	Terminal string
}

// File is a small file that ws gives a task.
type File struct {
	Path    string
	Content string
	Link    string // if set, it is a symbolic link to this
	Covers  string // a real file that it also stands in for, if any
}

// MountKind is what to put at a path.
type MountKind int

const (
	Overlay  MountKind = iota
	Bind               // Source, writable
	ReadOnly           // the real path with all mounts beneath it
	Cover              // something empty
)

// Mount is one part of the view. Without namespaces, a Bind grants its Source
// and a Cover withholds its Path.
type Mount struct {
	Kind   MountKind
	Path   string
	Source string // for an Overlay, the upper directory
	// Optional means that it is left out if the real path has just been deleted, as those in /tmp often are.
	Optional bool

	// Image, for an Overlay at /, is the directory to show in place of the real one.
	Image  string
	Work   string
	Lowers []string // newest first; the real directory goes beneath them
	// Restack wraps the real directory in an overlay of its own, as the kernel
	// requires when the other layers lie inside it.
	Restack bool
	Real    RealUse
	Hide    []string // paths to remove from the real directory
	HideAll []string // paths to remove from the layers too
	OverAll []File   // what to show at some of those
	// StandIns are what to show at some of the paths that are hidden or covered.
	StandIns []File
	Copies   []string // real links and small files to show where the real directory is Empty
	Points   []string // real paths that later mounts need to exist
}

// RealUse is how an overlay shows the real directory.
type RealUse int

const (
	Whole RealUse = iota
	Empty
	// Mirror stands in for a directory with mounts beneath it, which can't be a
	// layer: its files are copied, and its directories left for later mounts.
	Mirror
)

// RemovedFile is the file, beside a sandbox's control socket, that lists the real paths whose entries its commands have
// renamed or renamed over in an overlay. Each path ends with a NUL.
const RemovedFile = "removed"

// MovedFile is like RemovedFile, for the files that a command has tried to rename onto another mount, after which mv
// copies and deletes them. It has each one's path, and then that of the directory which the file was to go into.
const MovedFile = "moved"

// MirrorLimit is the size of the largest file that Mirror copies.
const MirrorLimit = 256 << 10

// Limits bound a whole run. Zero is no limit.
type Limits struct {
	Memory, Disk int64
	Tasks        int
	CPUs         float64
}

// Command is one program to run in a sandbox.
type Command struct {
	Argv, Env []string
	Dir       string
	Timeout   time.Duration
	// Foreground makes it behave as a child of the caller's shell: it gets the
	// caller's signals and terminal, and when it stops, so does the caller.
	Foreground bool
	// Proxy is the environment that points at the command's proxy, with
	// ProxyAddress where the address goes. Without it there is no proxy.
	Proxy []string
	// Socket, if set, is a path in the sandbox at which to listen for the command's requests.
	Socket string
	// Published are the ports that the client relays to it, for other clients to list.
	Published []Port
}

// Address is a TCP address. It is no netip.AddrPort, since a sandbox would
// start later if this package imported that one; see package native.
type Address struct {
	IP   string // raw bytes, 4 or 16; not text
	Port int
}

// Port leads from one on the host to one that a command listens on.
type Port struct{ Host, Task int }

// ProxyAddress is replaced in Command.Proxy.
const ProxyAddress = "{proxy}"

// Result is how a command ended.
type Result struct {
	ExitCode int
	Stopped  string // the limit or other reason for which ws ended it
	Problem  string // why it could not be started
	Last     bool   // no other command is left, and the view is gone
	Idle     bool   // no other command is left, and the sandbox is kept warm
	Synced   bool   // some process of the sandbox has, or may have, asked for a file to be made durable
	Usage    Usage
}

// Usage is resource use: a peak in a Result, current from Query.
type Usage struct {
	Memory  int64
	Written int64
	Tasks   int
	CPU     time.Duration
}

// The reasons in Result.Stopped that this package gives.
const (
	StopTimeout = "timeout"
	StopMemory  = "memory"
	StopTasks   = "pids"
	StopDisk    = "disk"
)

// Gaps are what a sandbox could not do on this kernel.
type Gaps struct {
	AbstractSockets bool     // the host's abstract sockets can be reached
	NamedSockets    bool     // so can its named ones
	Cgroup          string   // why the kernel does not hold it to its limits, if it should have
	Shares          []string // the shared paths that can't be used
	Metadata        bool     // without mounts: the modes, times and attributes of real files can be changed
	Rename          bool     // renaming an existing directory gives EXDEV
}
