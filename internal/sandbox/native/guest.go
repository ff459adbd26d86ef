//go:build unix

package native

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// guest is init's connection to one command under gVisor.
type guest struct {
	kernel     *guestKernel
	wire       *wire         // to the guest init
	begun      chan struct{} // closed once the guestStart has been sent
	socket     string        // see sandbox.Command.Socket
	hasStarted bool          // the guest init has said that the command runs
	last       *report       // nil unless the guest init has said how the command ended
	outputs    []*outputPump
	input      int // the command's input, if that is a file; otherwise -1
}

// report is a message from a guest init, as a line of JSON. The guest init is on the task's side of gVisor, so nothing
// in a report is trusted.
type report struct {
	Running   bool // the command has started
	Suspended bool // the command has stopped
	Asks      bool // the command has written Question to its socket
	Question  []byte
	Ended     bool // the command has ended, as the remaining fields say
	ExitCode  int
	Problem   string // why the command could not start
	Offset    int64  // how far the command read its input, if that is a file
	Memory    int64
	CPU       time.Duration
}

const longestQuestion = 8 << 10

// longestAnswer bounds what init passes on to a guest, such as a diff.
const longestAnswer = 32 << 20

func newGuest(fd int, socket string) *guest {
	return &guest{wire: newWire(fd), socket: socket, input: -1, begun: make(chan struct{})}
}

// begin sends the guest init its first message.
func (g *guest) begin(start guestStart) {
	_ = send(g.wire, start) // if that fails, runsc has ended, and its log says why
	close(g.begun)
}

// tell sends the guest init a further message. It does nothing once the guest init is gone.
func (g *guest) tell(message any) {
	<-g.begun
	_ = send(g.wire, message)
}

// listen handles the guest init's reports, until the command has ended or the guest init is gone.
func (g *guest) listen(c *child) {
	lines := bufio.NewScanner(rawfd.Borrowed(g.wire.fd))
	for lines.Scan() {
		var r report
		switch err := json.Unmarshal(lines.Bytes(), &r); {
		case err != nil:
		case r.Running:
			g.hasStarted = true
			_ = send(c.client, reply{Event: running})
		case r.Suspended && c.foreground && !g.kernel.isHalting.Load():
			_ = send(c.client, reply{Event: suspended})
		case r.Asks:
			g.tell(socketAnswer{g.ask(r.Question)})
		case r.Ended:
			g.last = &r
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

// finish is called after listen, and returns how the command ended.
func (g *guest) finish(runsc *runscProcess, wasStopped bool) (result sandbox.Result) {
	const killed = exitSignalled + int(unix.SIGKILL)
	switch {
	case g.last != nil:
		result = sandbox.Result{ExitCode: g.last.ExitCode & 0xff, Problem: text.Line(g.last.Problem)}
		result.Usage = sandbox.Usage{Memory: max(g.last.Memory, 0), CPU: max(g.last.CPU, 0)}
		_, _ = unix.Seek(g.input, g.last.Offset, io.SeekStart) // for whoever reads on, if the input is a file
	case wasStopped:
		result.ExitCode = killed
	case g.hasStarted:
		result.ExitCode = killed
		if line := g.kernel.container.Panic(); line != "" {
			result.Problem = fmt.Sprintf("gVisor has crashed: %.400s", line)
		}
	default:
		result = sandbox.Result{ExitCode: exitSetupFailed, Problem: g.kernel.explain(runsc)}
	}
	g.close()
	return result
}

func (g *guest) close() {
	for _, output := range g.outputs {
		output.finish()
	}
	g.wire.close()
	unix.Close(g.input)
}
