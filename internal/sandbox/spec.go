package sandbox

import (
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// Spec describes a sandbox: what its commands see, and what they may do.
type Spec struct {
	Mounts []Mount // parents before the mounts beneath them
	Limits Limits
	// Meter lists the directories whose growth counts against Limits.Disk.
	Meter []string
	// Strict also has Landlock keep commands from the host's named sockets. The kernel then refuses all mounting, which
	// rules out nested sandboxes.
	Strict bool
	// SwitchUsers lets root become other users and give them files. If the sandbox has no other users, those calls
	// succeed and do nothing.
	SwitchUsers bool
	// Offline forbids internet sockets, in a sandbox that has no network of its own.
	Offline bool
	// Forward lists loopback addresses to listen at inside the sandbox. The clients serve the connections.
	Forward []Address
	// Warm means that the first client runs no command, and only keeps the sandbox open for clients that join. Whenever
	// the last of their commands ends, every process is killed.
	Warm bool
	// Files are created in the sandbox's own /run. A runtime without mounts can't have any.
	Files []File
	// Searched lists the directories of the first command's PATH. Any that are in the host's /run or /dev/shm are
	// carried over into the sandbox's own.
	Searched []string
	// Outputs are the files that the first command's streams write to. A runtime without mounts lets the command open
	// those files again.
	Outputs []string
	// Kept lists directories that commands must not change, even if they are in a place where any program can write.
	Kept []string
	// Project is the directory whose files the user works on too, and in which Result.LostFIFOs are looked for.
	Project string
	// At, if set, is a second path at which Project is shown, with all the mounts beneath it. It is among the Points of
	// the overlay that it lies in. The sandbox's clients name files only by their paths in Project.
	At string
}

// InProject returns the path in Project for a path in At. Any other path stays as it is.
func (s Spec) InProject(path string) string {
	if s.At == "" {
		return path
	}
	return fsx.Moved(path, s.At, s.Project)
}

// File is a small file that ws shows to a task.
type File struct {
	Path    string
	Content string
	Link    string // if set, the file is a symbolic link to this target
	Covers  string // if set, the file is also shown in place of this real file
}

// MountKind says what a Mount puts at its Path.
type MountKind int

// These are the kinds of Mount.
const (
	Overlay  MountKind = iota // layers over the real directory, with writes going to Source
	Bind                      // the file or directory Source, writable
	ReadOnly                  // the real path, with all the mounts beneath it
	Cover                     // an empty file or directory, or a stand-in
)

// Mount is one part of the view. A runtime without mounts lets commands write to the Source of a Bind, and keeps them
// from reading the Path of a Cover.
type Mount struct {
	Kind   MountKind
	Path   string
	Source string // for a Bind, what to show; for an Overlay, the upper directory, which receives the writes
	// Optional means that the mount is left out if its real path has just been deleted, as often happens in /tmp.
	Optional bool

	// The remaining fields are for an Overlay, except that a Cover can have a stand-in, or Copies and Points.

	Image  string   // for an Overlay at /, the directory to show in place of the real root
	Work   string   // the kernel's work directory, on the filesystem of Source
	Lowers []string // the read-only layers, newest first; the real directory goes beneath them
	// Restack wraps the real directory in an overlay of its own, as the kernel requires when the other layers lie
	// inside that directory.
	Restack  bool
	Real     RealUse
	Hide     []string // paths to hide in the real directory
	HideAll  []string // paths to hide in the layers too
	OverAll  []File   // files to show at some of the paths in HideAll
	StandIns []File   // files to show at some of the paths in Hide, or at the Path of a Cover
	Copies   []string // real links and small files to show although Real is Empty
	Points   []string // real paths that must exist in the overlay, because later mounts go there
	// Through lists the entries of the root's image that stay in sight although this overlay covers their directory.
	// Writes to them go to the root's overlay. No entry is beneath another.
	Through []ImageEntry
}

// ImageEntry is a directory, a file or a symbolic link of an image.
type ImageEntry struct {
	Path  string
	IsDir bool
	Link  string // the target, if the entry is a link
}

// RealUse says how much of the real directory an overlay shows.
type RealUse int

// These are the values of RealUse.
const (
	Whole RealUse = iota // the real directory is the lowest layer
	Empty                // nothing of the real directory is shown, apart from Copies and Points
	// Mirror is for a directory with mounts beneath it, which can't be a layer. Its links and small files are copied,
	// and its directories are left for later mounts.
	Mirror
)

// RemovedFile names a file beside a sandbox's control socket. The file lists the real paths that commands have renamed,
// or renamed over, in an overlay. Each path ends with a NUL.
const RemovedFile = "removed"

// MovedFile is like RemovedFile, for the files that a command has tried to rename onto another mount, after which mv
// copies and deletes them. Each file has two paths in the list: its own, and that of the directory it was to go into.
const MovedFile = "moved"

// MirrorLimit is the size of the largest file that Mirror copies.
const MirrorLimit = 256 << 10

// Limits bound all the commands of a sandbox together. A zero field means no limit.
type Limits struct {
	Memory, Disk int64 // in bytes
	Tasks        int   // processes and threads
	CPUs         float64
}

// Command is one program to run in a sandbox.
type Command struct {
	Argv, Env []string
	Dir       string
	Timeout   time.Duration // zero means no limit
	// Foreground makes the command behave as a child of the caller's shell: the command gets the caller's signals and
	// terminal, and when the command stops, so does the caller.
	Foreground bool
	// Terminal means that the command's streams are a new pseudo-terminal, which is to be its controlling terminal.
	Terminal bool
	// Proxy holds the environment variables that point at the command's proxy, with ProxyAddress where the address
	// goes. If it is empty, the command has no proxy.
	Proxy []string
	// Socket, if set, is the path of a Unix socket to make in the sandbox, at which the client serves the command.
	Socket string
	// Published lists the ports that the client relays to the command, so that other clients can show them.
	Published []Port
}

// Address is a TCP address. It is not a netip.AddrPort, since importing net/netip would make every sandbox start later;
// see package native.
type Address struct {
	IP   string // raw bytes, 4 or 16; not text
	Port int
}

// Port pairs a port on the host with the port in the sandbox that its connections are relayed to.
type Port struct{ Host, Task int }

// ProxyAddress is the placeholder in Command.Proxy that the sandbox replaces with the proxy's address.
const ProxyAddress = "{proxy}"

// Result says how a command ended.
type Result struct {
	ExitCode int
	Stopped  string // the limit or other reason for which ws ended the command, if it did
	Problem  string // why the command could not be started
	Last     bool   // no other command is left, and the view is gone
	Idle     bool   // no other command is left, and the sandbox is kept warm
	Synced   bool   // some process of the sandbox has, or may have, asked for a file to be made durable
	Usage    Usage
	// LostFIFOs are the FIFOs beneath Spec.Project that were only in gVisor's memory, and have ended with that kernel.
	LostFIFOs []string
	// MayHaveLostFIFOs means that gVisor was killed before it could list them.
	MayHaveLostFIFOs bool
}

// Usage says how much a sandbox uses: at its peak in a Result, and at present from Sandbox.Query.
type Usage struct {
	Memory  int64
	Written int64
	Tasks   int
	CPU     time.Duration
}

// These are the values of Result.Stopped for a command that passed one of its limits.
const (
	StopTimeout = "timeout"
	StopMemory  = "memory"
	StopTasks   = "pids"
	StopDisk    = "disk"
)

// StopKilled is the value of Result.Stopped for a command that the user has killed.
const StopKilled = "killed"

// Gaps lists what a sandbox could not do on this kernel, so that ws can warn the user.
type Gaps struct {
	AbstractSockets bool     // commands can reach the host's abstract Unix sockets
	NamedSockets    bool     // commands can reach the host's Unix sockets that have a path
	Cgroup          string   // why no cgroup enforces the limits, on a machine that should have given one
	Shares          []string // the shared paths that commands can't use
	Metadata        bool     // without mounts: commands can change the modes, times and attributes of real files
	Rename          bool     // renaming an existing directory fails with EXDEV
}
