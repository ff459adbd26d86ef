//go:build linux

package native

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// guest is init's hold on one command under gVisor.
type guest struct {
	container gvisor.Container
	deputy    *wire
	socket    string // the command's; see sandbox.Command
	heardAll  chan struct{}
	runsGit   chan bool // the answer to the last FindGit
	last      *report   // nil unless the deputy has said how the command ended
	copying   sync.WaitGroup
	input     int // the command's, if it is a file; otherwise -1
}

// commission is the first message to a deputy. The rest are requests.
type commission struct {
	Request    request
	Guest      guestOrders
	IsTerminal []bool // by stream
	Offset     int64  // in the input, if that is a file: gVisor keeps its own
}

// report is what a deputy says, as a line of JSON. It is on the task's side, so nothing in it is trusted.
type report struct {
	Suspended bool
	Asks      bool   // the command has written to its socket
	Question  []byte // this
	Looked    bool   // for a git, as it was asked to
	RunsGit   bool
	Ended     bool
	ExitCode  int
	Problem   string
	Offset    int64
	TooMany   bool // it passed its limit on tasks
}

const longestQuestion = 8 << 10

func newGuest(line int, socket string) *guest {
	return &guest{
		deputy:   newWire(line),
		socket:   socket,
		input:    -1,
		heardAll: make(chan struct{}),
		runsGit:  make(chan bool, 1),
	}
}

// tell does nothing once the deputy is gone.
func (g *guest) tell(r request) { _ = send(g.deputy, r) }

func (g *guest) listen(in *initProcess, c *child) {
	defer close(g.heardAll)
	lines := bufio.NewScanner(borrowed(g.deputy.fd))
	for lines.Scan() {
		var r report
		switch err := json.Unmarshal(lines.Bytes(), &r); {
		case err != nil:
		case r.Suspended && c.foreground:
			_ = send(c.client, reply{Event: suspended})
		case r.Looked:
			select {
			case g.runsGit <- r.RunsGit:
			default: // nobody asked
			}
		case r.Asks:
			g.tell(request{Answer: g.ask(r.Question), Answers: true})
		case r.Ended:
			g.last = &r
			in.stop(c, "", 0) // all that it wrote is on the host already, and runsc is slow to end
			return
		}
	}
}

// ask passes on what the command wrote to its socket, since gVisor connects to none of the host's.
func (g *guest) ask(question []byte) string {
	fd, err := atSocket(g.socket, unix.Connect)
	if err != nil {
		return ""
	}
	conn := os.NewFile(uintptr(fd), g.socket)
	defer conn.Close()
	_, _ = conn.Write(question) // then there is no answer
	_ = unix.Shutdown(fd, unix.SHUT_WR)
	answer, _ := io.ReadAll(io.LimitReader(conn, longestQuestion))
	return string(answer)
}

// finish is called when runsc has ended with a status, and returns how the command did.
func (g *guest) finish(status int, wasStopped bool) (result sandbox.Result) {
	_ = unix.Shutdown(g.deputy.fd, unix.SHUT_RD) // what it has said can still be read
	<-g.heardAll
	g.copying.Wait()
	switch {
	case g.last != nil:
		result = sandbox.Result{ExitCode: g.last.ExitCode & 0xff, Problem: text.Line(g.last.Problem)}
	case wasStopped:
		result.ExitCode = exitSignalled + int(unix.SIGKILL)
	default:
		result = sandbox.Result{ExitCode: exitSetupFailed, Problem: g.container.Failure(status)}
	}
	if g.last != nil && g.last.TooMany {
		result.Stopped = sandbox.StopTasks
	}
	if g.last != nil {
		_, _ = unix.Seek(g.input, g.last.Offset, io.SeekStart) // for whoever reads on, if it is a file
	}
	g.close()
	return result
}

func (g *guest) close() {
	g.deputy.close()
	unix.Close(g.input)
	if g.container.Bundle != "" {
		_ = os.RemoveAll(g.container.Bundle) // it goes with the sandbox anyway
	}
}

// lentStreams are the descriptors that runsc gets for a command's.
type lentStreams struct {
	input      int   // the terminal, if there is one: gVisor takes no other descriptor for that
	passed     []int // one for each stream
	isTerminal [3]bool
	opened     []int
}

func (s *lentStreams) close() { closeAll(s.opened) }

// lendStreams gives gVisor none of the caller's own descriptors. It would make them non-blocking
// for all who share them, and write to a file from its start.
func (g *guest) lendStreams(stdio []int) (_ *lentStreams, err error) {
	s := &lentStreams{}
	s.input, err = unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
	s.opened = append(s.opened, s.input)
	for i := 0; err == nil && i < len(stdio); i++ {
		var fd int
		if i == 2 && isSameFile(stdio[1], stdio[2]) {
			s.passed = append(s.passed, s.passed[1]) // so that the two keep their order
			s.isTerminal[2] = s.isTerminal[1]
			break
		}
		s.isTerminal[i] = term.IsTerminal(stdio[i])
		fd, err = g.lend(stdio[i], i == 0, s.isTerminal[i])
		s.opened = append(s.opened, fd)
		s.passed = append(s.passed, fd)
		if s.isTerminal[i] {
			s.input = fd
		}
	}
	return s, err
}

func isSameFile(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil &&
		first.Dev == second.Dev && first.Ino == second.Ino
}

func (g *guest) lend(fd int, isInput, isTerminal bool) (int, error) {
	mode := unix.O_WRONLY
	if isTerminal {
		mode = unix.O_RDWR
	} else if isInput {
		mode = unix.O_RDONLY
	}
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st) // guardStreams has
	if kind := st.Mode & unix.S_IFMT; kind == unix.S_IFIFO || kind == unix.S_IFCHR {
		if own, err := unix.Open(fsx.FdPath(fd), mode|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err == nil {
			return own, unix.SetNonblock(own, false)
		}
	}
	shared, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil || isTerminal {
		return shared, err
	}
	if isInput && fsx.Mode(st.Mode).IsRegular() {
		g.input = shared
		return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return shared, err
	}
	if isInput {
		go pump(pipe[1], shared)
		return pipe[0], nil
	}
	g.copying.Go(func() { pump(shared, pipe[0]) })
	return pipe[1], nil
}

// pump copies between two descriptors, and closes both: that tells the command if the other side has gone.
func pump(to, from int) {
	writer, reader := os.NewFile(uintptr(to), "output"), os.NewFile(uintptr(from), "input")
	_, _ = io.Copy(writer, reader)
	writer.Close()
	reader.Close()
}
