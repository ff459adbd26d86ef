package sandbox

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/ws/ws/internal/base/text"
)

// Runtime is a way to confine processes.
type Runtime interface {
	// Mounts reports whether commands get a view of their own. If not, they find each Bind at its Source, there are no
	// overlays, and the network is the host's or none.
	Mounts() bool
	// Launch starts a sandbox, which then waits for Setup. It fails with a MountError if this machine refuses the
	// runtime.
	Launch(Options) (Sandbox, error)
	// Attach connects to a running sandbox at its control socket. The connection alone does not keep the sandbox open.
	Attach(control string) (Sandbox, error)
	// Mend puts the upper directories in order after a sandbox has ended, however abruptly. It can be repeated.
	Mend(control string) error
}

// Sandbox is one client's connection to a sandbox.
type Sandbox interface {
	// Pid returns the id of a process in the namespaces of a launched sandbox.
	Pid() int
	// Hold makes a launched sandbox keep copies of files open until it ends. Setup passes them on, so the caller must
	// keep them open until then.
	Hold(files ...*os.File)
	// Setup builds a launched sandbox, and makes its control socket at the path control. The sandbox keeps the
	// descriptor lock open for as long as a command may write. Setup calls meanwhile while the sandbox is being built.
	Setup(spec Spec, control string, lock int, meanwhile func()) (Gaps, error)
	// Join keeps an attached sandbox open for a Run. It fails if the sandbox is already ending.
	Join() error
	// Run starts one command and waits for it. Cancelling ctx stops the command, with the cause as Result.Stopped. Run
	// calls serve with the sockets that the client is to serve and close: at the start, and after each Forward.
	// One more call says that the command is running.
	Run(ctx context.Context, cmd Command, stdio [3]*os.File, serve func(Listeners)) (Result, error)
	// Forward adds an address to Spec.Forward, for the running commands too.
	Forward(Address) error
	// Dial connects to a TCP address in the sandbox's network, and fails if the sandbox has no network. It can be
	// called during Run, and from many goroutines at once.
	Dial(ctx context.Context, address Address) (socket *os.File, _ error)
	// Published lists the ports in Command.Published of every client that is still connected.
	Published() ([]Port, error)
	// Query returns what the sandbox is using now.
	Query() (Usage, error)
	// Kill ends every process in the sandbox. reason becomes the commands' Result.Stopped.
	Kill(reason string) error
	// Pause stops every process, without any of them noticing, until resume is called or this client is gone. Meanwhile
	// no command starts or is reported to have ended. Pause fails with ErrEnding if it comes too late. With onlyIfIdle,
	// it fails with ErrNotIdle unless every thread is asleep.
	Pause(onlyIfIdle bool) (resume func(), err error)
	// RunsGit reports whether any of the paused processes is a git that may be changing a repository.
	RunsGit() (bool, error)
	// OpenFiles lists the files that the paused processes have open, if the host's kernel does not know that.
	// Otherwise, or if the sandbox could not find out, it returns nil.
	OpenFiles() (*OpenFiles, error)
	// Overlay opens the top directory of the overlay at a path. Commands that watch files notice what is written
	// through that directory, once the writer has called Announce.
	Overlay(path string) (*os.File, error)
	// Announce names paths that the caller has changed in the view during its pause, parents first. A runtime with a
	// kernel of its own raises events for those paths when the pause ends. It changes no file.
	Announce(paths []string) error
	// Release asks a runtime with a kernel of its own to close what it holds only for file watchers, in directories
	// that the user has deleted. That happens after the pause, and changes no file.
	Release(dirs []string) error
	// Refresh makes the overlays look the real files up again, apart from the overlays at the paths in except.
	Refresh(except ...string) error
	// Retire ends a sandbox that has Spec.Warm and no command. It does not wait for the end.
	Retire() error
	// Exceeded names a limit that the kernel has enforced since the launch, as Result.Stopped would. It returns "" if
	// there is none, or if another client launched the sandbox.
	Exceeded() string
	// Terminate sends every process SIGTERM, continues those that are stopped, and kills what is left after grace. It
	// returns as soon as no process is left. If ctx ends first, Terminate returns and the sandbox goes on ending.
	Terminate(ctx context.Context, reason string, grace time.Duration) error
	// Enforcer says, in words for the user, what holds the sandbox to its limits on memory and tasks.
	Enforcer() string
	// Close ends this client's connection. If no other client keeps the sandbox open, the sandbox ends.
	Close()
	// Wait is Close for the last client. It returns once the view can be built again.
	Wait()
}

// OpenFiles are the files that the processes of a sandbox had open or mapped, just before a pause. gVisor itself keeps
// a file open for as long as a process watches the file, so the host's kernel would name too many.
type OpenFiles struct {
	At    int64 // when the list was begun, by the clock that stamps files
	Files []OpenFile
}

// OpenFile is one opening of a file. A path can have several.
type OpenFile struct {
	Path            text.Raw
	Writes, Appends bool
}

// Listeners are listening sockets inside a sandbox, whose connections a command's client serves.
type Listeners struct {
	Socket, Proxy *os.File   // nil unless the Command has the field of the same name
	Forwarded     []*os.File // each is bound to one of the addresses in Spec.Forward
	// IsRunning comes without sockets, and means that the command has started. It never comes for one that can't start.
	IsRunning bool
	// Signal comes with IsRunning. It sends a signal to the command's process group.
	Signal func(number int) error
}

// Options are the settings that must be known at Launch, before there is a Spec.
type Options struct {
	OwnNetwork bool // the sandbox gets a network with nothing but a loopback interface
	AsRoot     bool // the caller's user and group are root inside the sandbox
	Foreground bool // the sandbox stays in the caller's session and process group
}

// MountError means that the kernel refused the mount at Path. If Path is "", the kernel refused the whole sandbox.
type MountError struct{ Path, Cause string }

// Error returns the cause.
func (e *MountError) Error() string { return e.Cause }

// ErrNoAnswer means that the sandbox can't answer because it is stopped, as by a signal to its whole process group.
var ErrNoAnswer = errors.New("the sandbox is suspended")

// ErrNotIdle means that a thread in the sandbox is running, or is waiting for a processor or the disk.
var ErrNotIdle = errors.New("the task is not idle")

// ErrEnding means that the last command of the sandbox has ended.
var ErrEnding = errors.New("the sandbox is ending")

// NodeProxyScript is where a sandbox with its own network keeps the script that
// makes Node's fetch use the proxy.
const NodeProxyScript = "/run/ws/proxy.cjs"
