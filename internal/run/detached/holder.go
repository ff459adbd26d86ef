//go:build linux

package detached

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"github.com/ws/ws/internal/state/project"
	"golang.org/x/sys/unix"
)

// Holder keeps the terminal of a detached command, in the process that runs the command.
type Holder struct {
	master   *os.File
	launcher *os.File
	answers  chan []byte   // replies to the command's terminal queries, while no viewer is there to reply
	stopped  chan struct{} // closed when readOutput has returned

	// These are nil until Begin has succeeded.
	place    *place
	listener net.Listener

	mu     sync.Mutex // guards what follows, and the backlog of the viewer
	screen screen
	viewer *viewer // nil if none is attached
	end    *End    // nil until the command has ended
}

// Hold takes over the descriptors that Launch has passed to this process. Call it before starting any child process,
// which would inherit those descriptors.
func Hold() (*Holder, error) {
	if _, err := unix.IoctlGetUint32(masterFd, unix.TIOCGPTN); err != nil {
		return nil, fault.New(fault.Usage, "this process was given no terminal to hold").Next("use ws try --detach")
	}
	unix.CloseOnExec(masterFd)
	unix.CloseOnExec(launcherFd)
	if err := unix.SetNonblock(masterFd, true); err != nil {
		return nil, err
	}
	return &Holder{
		master:   os.NewFile(masterFd, "terminal"),
		launcher: os.NewFile(launcherFd, "launcher"),
		answers:  make(chan []byte, 16),
		stopped:  make(chan struct{}),
	}, nil
}

// Begin is called when the command has started in a workspace. It starts to store the output and to accept viewers,
// points this process's standard error at the terminal, and lets the launcher return. After an error the caller must
// stop the command, since nobody could attach to it or read its output.
func (h *Holder) Begin(w project.Workspace, argv []string) (err error) {
	h.place, h.listener, err = newPlace(w.Folder().Terminals(), text.Command(argv...))
	if err == nil {
		err = unix.Dup3(unix.Stdout, unix.Stderr, 0)
	}
	if err != nil {
		h.place = nil
		return fault.New(fault.Failed, "the command was stopped, since its output can't be kept: %w", err).
			Next("check the disk that ws keeps its state on")
	}
	go h.readOutput()
	go h.accept()
	go func() {
		for answer := range h.answers {
			_, _ = h.master.Write(answer) // the master is never closed
		}
	}()
	_ = json.NewEncoder(h.launcher).Encode(Launched{Workspace: w.Name, Number: h.place.number}) // it may be dead
	h.launcher.Close()
	return nil
}

// HasBegun reports whether Begin has succeeded.
func (h *Holder) HasBegun() bool { return h.place != nil }

func (h *Holder) readOutput() {
	defer close(h.stopped)
	// A command that has fallen silent may wait for days, and Go would keep the memory that starting it took.
	const silence = 2 * time.Second
	tidying := time.AfterFunc(silence, debug.FreeOSMemory)
	defer tidying.Stop()
	buffer := make([]byte, 32<<10)
	for {
		n, err := h.master.Read(buffer)
		if err != nil {
			return
		}
		tidying.Reset(silence)
		h.pass(buffer[:n])
	}
}

// pass gives some output to the file, the screen and the viewer.
func (h *Holder) pass(output []byte) {
	h.place.write(output)
	h.mu.Lock()
	defer h.mu.Unlock()
	answer := h.screen.feed(output)
	if h.viewer != nil {
		h.viewer.queue(output) // the user's terminal replies to any query itself
	} else if len(answer) > 0 {
		select {
		case h.answers <- answer:
		default: // the command sends queries and reads no replies, so this reply is dropped
		}
	}
}

// End is called when this process has nothing more to print, and is about to exit with exitCode. It passes on the last
// output, and sends the viewer exitCode. The master stays open, since closing it would send this process SIGHUP.
func (h *Holder) End(exitCode int) {
	if !h.HasBegun() {
		_, _ = text.Escaping{Writer: os.Stderr}.Write(plainLines(h.unread())) // such as a runtime's complaint
		return
	}
	_ = h.master.SetReadDeadline(time.Now()) // the master is non-blocking, so it takes deadlines
	<-h.stopped
	h.pass(h.unread())
	h.listener.Close()
	h.mu.Lock()
	h.end = &End{Exited: true, ExitCode: exitCode}
	last := h.viewer
	if last != nil {
		last.dismiss(h.end)
	}
	h.mu.Unlock()
	if last != nil {
		<-last.sent
	}
}

// unread returns the output that is waiting in the terminal.
func (h *Holder) unread() []byte {
	const most = 1 << 20 // a process that the command has left behind may write for ever
	// The last read fails with EAGAIN.
	output, _ := io.ReadAll(io.LimitReader(rawfd.Borrowed(masterFd), most))
	return output
}
