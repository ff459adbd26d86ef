package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// Runtime is a way to confine processes.
type Runtime interface {
	// Mounts reports whether commands get a view of their own. If not, they find each
	// Bind at its Source, there are no overlays, and the network is the host's or none.
	Mounts() bool
	// Launch fails with a MountError if this machine refuses the runtime.
	Launch(Options) (Sandbox, error)
	// Attach reaches a running sandbox by its control socket, without keeping it open.
	Attach(control string) (Sandbox, error)
	// Mend puts in order the files of a sandbox that has ended, however abruptly. It can be repeated.
	Mend(control string) error
}

// Sandbox is one client's hold on a sandbox.
type Sandbox interface {
	// Setup builds a launched sandbox, which others can then reach at the socket path
	// control. It keeps the descriptor lock open for as long as a command may write.
	// meanwhile is called while the sandbox is busy.
	Setup(spec Spec, control string, lock int, meanwhile func()) (Gaps, error)
	// Join keeps an attached sandbox open for a Run. It fails if that is already ending.
	Join() error
	// Run starts one command and waits for it. Cancelling ctx stops it, with the cause
	// as Result.Stopped. serve gets sockets to serve, which it then owns: at the start, and after each Forward.
	Run(ctx context.Context, cmd Command, stdio [3]*os.File, serve func(Listeners)) (Result, error)
	// Forward adds an address to Spec.Forward, for the running commands too.
	Forward(Address) error
	// Dial connects to a TCP address in the sandbox's network, and fails if it has none.
	// It can be called during Run, and many times at once.
	Dial(ctx context.Context, address Address) (socket *os.File, _ error)
	// Published lists the Command.Published of every client that is still there.
	Published() ([]Port, error)
	// Query returns what the sandbox is using now.
	Query() (Usage, error)
	// Kill ends every process in the sandbox.
	Kill(reason string) error
	// Pause stops every process, unknown to any of them, until resume is called or this client is
	// gone. Meanwhile no command starts or is reported to have ended. It fails with ErrEnding if it is too late.
	Pause() (resume func(), err error)
	// RunsGit reports whether any of the paused processes is a git at work.
	RunsGit() (bool, error)
	// Overlay opens the top directory of the overlay at a path.
	// What is written beneath it wakes the commands' watchers.
	Overlay(path string) (*os.File, error)
	// Refresh has the overlays forget what they remember of the real files, apart from those at some paths.
	Refresh(except ...string) error
	// Retire ends a sandbox that has Spec.Warm and no command. It returns at once.
	Retire() error
	// Exceeded names a limit that the kernel has enforced since the launch, if this client made that.
	Exceeded() string
	// Terminate sends every process SIGTERM, continues those that are stopped, and kills what is
	// left after grace. It returns as soon as none is left. If ctx ends, only the waiting does.
	Terminate(ctx context.Context, reason string, grace time.Duration) error
	// Enforcer says what holds the sandbox to its limits on memory and tasks.
	Enforcer() string
	Close()
	// Wait is Close for the last client. It returns once the view can be built again.
	Wait()
}

// Listeners are sockets in a sandbox, for a command's client to serve.
type Listeners struct {
	Socket, Proxy *os.File   // nil unless the Command has asked for them
	Forwarded     []*os.File // each is bound to the address that it stands for
}

// Options are what must be settled before a sandbox starts.
type Options struct {
	OwnNetwork bool
	AsRoot     bool // the caller's ids are root's in there
	Foreground bool // stay in the caller's session and process group
}

// MountError means that the kernel refused part of the view: that at Path, or with no Path all of it.
type MountError struct{ Path, Cause string }

func (e *MountError) Error() string { return e.Cause }

// ErrNoAnswer means that the sandbox has been stopped, as by a signal to its whole process group.
var ErrNoAnswer = errors.New("the sandbox is suspended")

// ErrEnding means that the last command of the sandbox has ended.
var ErrEnding = errors.New("the sandbox is ending")

// NodeProxyScript is where a sandbox with its own network keeps the script that
// makes Node's fetch use the proxy.
const NodeProxyScript = "/run/ws/proxy.cjs"

// TerminalOf names the first terminal among files, or returns "".
func TerminalOf(files [3]*os.File) (name string) {
	for _, f := range files {
		raw, err := f.SyscallConn() // Fd would make the file blocking
		if err != nil || name != "" {
			continue
		}
		_ = raw.Control(func(fd uintptr) {
			if term.IsTerminal(int(fd)) {
				name, _ = os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
			}
		})
	}
	return name
}
