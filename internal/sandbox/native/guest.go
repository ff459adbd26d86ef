//go:build unix

package native

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"sync"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// guest is init's connection to one command under gVisor.
type guest struct {
	container gvisor.Container
	wire      *wire          // to the guest init
	socket    string         // see sandbox.Command.Socket
	heardAll  chan struct{}  // closed when the guest init will report nothing more
	runsGit   chan bool      // the answer to the last findGitRequest
	last      *report        // nil unless the guest init has said how the command ended
	copying   sync.WaitGroup // the goroutines that copy the command's output
	input     int            // the command's input, if that is a file; otherwise -1
}

// report is a message from a guest init, as a line of JSON. The guest init is on the task's side of gVisor, so nothing
// in a report is trusted.
type report struct {
	Running   bool // the command has started
	Suspended bool // the command has stopped
	Asks      bool // the command has written Question to its socket
	Question  []byte
	Looked    bool // RunsGit is the answer to a findGitRequest
	RunsGit   bool
	Ended     bool // the command has ended, as the remaining fields say
	ExitCode  int
	Problem   string // why the command could not start
	Offset    int64  // how far the command read its input, if that is a file
	TooMany   bool   // the command passed its limit on tasks
}

const longestQuestion = 8 << 10

// longestAnswer bounds what init passes on to a guest, such as a diff.
const longestAnswer = 32 << 20

func newGuest(fd int, socket string) *guest {
	return &guest{
		wire:     newWire(fd),
		socket:   socket,
		input:    -1,
		heardAll: make(chan struct{}),
		runsGit:  make(chan bool, 1),
	}
}

// tell sends the guest init a message. It does nothing once the guest init is gone.
func (g *guest) tell(message any) { _ = send(g.wire, message) }

// listen handles the guest init's reports, until the command has ended.
func (g *guest) listen(in *initProcess, c *child) {
	defer close(g.heardAll)
	lines := bufio.NewScanner(rawfd.Borrowed(g.wire.fd))
	for lines.Scan() {
		var r report
		switch err := json.Unmarshal(lines.Bytes(), &r); {
		case err != nil:
		case r.Running:
			_ = send(c.client, reply{Event: running})
		case r.Suspended && c.foreground:
			_ = send(c.client, reply{Event: suspended})
		case r.Looked:
			select {
			case g.runsGit <- r.RunsGit:
			default: // nobody asked
			}
		case r.Asks:
			g.tell(socketAnswer{g.ask(r.Question)})
		case r.Ended:
			g.last = &r
			in.stop(c, "", 0) // all that it wrote is on the host already, and runsc is slow to end
			return
		}
	}
}

// ask passes on what the command wrote to its socket, and returns the answer. A command under gVisor can't connect to a
// socket of the host.
func (g *guest) ask(question []byte) string {
	fd, err := atSocket(g.socket, unix.Connect)
	if err != nil {
		return ""
	}
	conn := os.NewFile(uintptr(fd), g.socket)
	defer conn.Close()
	_, _ = conn.Write(question) // then there is no answer
	_ = unix.Shutdown(fd, unix.SHUT_WR)
	answer, _ := io.ReadAll(io.LimitReader(conn, longestAnswer))
	return string(answer)
}

// finish is called when runsc has exited with status, and returns how the command ended.
func (g *guest) finish(status int, wasStopped bool) (result sandbox.Result) {
	_ = unix.Shutdown(g.wire.fd, unix.SHUT_RD) // what the guest init has sent can still be read
	<-g.heardAll
	g.copying.Wait()
	switch {
	case g.last != nil:
		result = sandbox.Result{ExitCode: g.last.ExitCode & 0xff, Problem: text.Line(g.last.Problem)}
		if g.last.TooMany {
			result.Stopped = sandbox.StopTasks
		}
		_, _ = unix.Seek(g.input, g.last.Offset, io.SeekStart) // for whoever reads on, if the input is a file
	case wasStopped:
		result.ExitCode = exitSignalled + int(unix.SIGKILL)
	default:
		result = sandbox.Result{ExitCode: exitSetupFailed, Problem: g.container.Failure(status)}
	}
	g.close()
	return result
}

func (g *guest) close() {
	g.wire.close()
	unix.Close(g.input)
	if g.container.Bundle != "" {
		_ = os.RemoveAll(g.container.Bundle) // it goes with the sandbox anyway
	}
}
