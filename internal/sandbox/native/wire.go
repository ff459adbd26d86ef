//go:build linux

package native

import (
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// request is what a client sends; one field is set, or Command and its details.
type request struct {
	Command *sandbox.Command
	Umask   int
	OwnTTY  bool // the command's input is a terminal made for it
	Signal  int
	Stop    string // end this command, for this reason
	Kill    string // end every command
	Query   bool
	Hold    bool // keep the sandbox open for a command to come

	Socket    int // make one of this family, and answer on the descriptor that comes along
	Forward   *sandbox.Address
	Published bool   // list the ports
	Terminate string // as Kill, after SIGTERM and Grace
	Grace     time.Duration

	Pause, Resume bool
	FindGit       bool
	Overlay       string // open the one at this path
	Refresh       bool
	Except        []string // from that
	Retire        bool
	Counters      bool          // the descriptors are those of cgroup.counters
	Terminal      *terminalNote // of this client's command

	Answers bool // a deputy's question
	Answer  string
}

// reply is what init sends.
type reply struct {
	Event   event
	Failure string // why what was asked for was not done
	Mount   string // the path whose mount failed, if that is why
	Gaps    sandbox.Gaps
	RunsGit bool
	IsGuest bool // commands run under gVisor
	Result  sandbox.Result

	Published []sandbox.Port
}

type event int

const (
	ready event = iota
	started
	portForwarded
	suspended
	exited
)

// wire carries messages and descriptors over a Unix stream socket. Each
// message has its length in front, so a read never takes the next one's descriptors.
type wire struct {
	fd      int
	sending sync.Mutex
}

func newWire(fd int) *wire { return &wire{fd: fd} }

// close has every later send fail, where it could otherwise reach another descriptor of that number.
func (w *wire) close() {
	_ = unix.Shutdown(w.fd, unix.SHUT_RDWR) // for a send that is under way
	w.sending.Lock()
	defer w.sending.Unlock()
	unix.Close(w.fd)
	w.fd = -1
}

// orders are init's first message.
type orders struct {
	sandbox.Spec
	Guest *guestOrders // nil unless commands are to run under gVisor
	User  int          // the client's id outside
}

type message interface {
	orders | request | reply | commission
}

func send[M message](w *wire, m M, fds ...int) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	data := encode(append(make([]byte, 4, 1024), protocol), reflect.ValueOf(m))
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for len(data) > 0 {
		n, err := unix.SendmsgN(w.fd, data, rights, nil, unix.MSG_NOSIGNAL)
		if err == nil {
			data, rights = data[n:], nil
		} else if err != unix.EINTR {
			return err
		}
	}
	return nil
}

func receive[M message](w *wire) (m M, fds []int, err error) {
	fill := func(buffer []byte) error {
		for len(buffer) > 0 {
			data, more, err := fsx.Receive(w.fd, buffer)
			if err != nil {
				return err
			} else if len(data) == 0 {
				return io.EOF
			}
			buffer, fds = buffer[len(data):], append(fds, more...)
		}
		return nil
	}
	var length [4]byte
	if err := fill(length[:]); err != nil {
		return m, nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(length[:]))
	if err := fill(body); err != nil {
		return m, nil, err
	}
	if len(body) == 0 || body[0] != protocol {
		return m, fds, errProtocol
	}
	decode(body[1:], reflect.ValueOf(&m).Elem())
	return m, fds, nil
}

// atSocket makes a socket and binds or connects it to path, which may be longer
// than a socket address can hold.
func atSocket(path string, attach func(fd int, address unix.Sockaddr) error) (int, error) {
	dir, err := unix.Open(fsx.Parent(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := attach(fd, &unix.SockaddrUnix{Name: fsx.FdPath(dir) + "/" + fsx.Base(path)}); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

// listenAt returns a listening socket at a path, and makes its directory if that is missing.
func listenAt(path string) (int, error) {
	_ = unix.Mkdir(fsx.Parent(path), 0o755) // usually it is there
	listener, err := atSocket(path, func(fd int, address unix.Sockaddr) error {
		if err := unix.Bind(fd, address); err != nil {
			return err
		}
		return unix.Listen(fd, 128)
	})
	if err != nil {
		return -1, fmt.Errorf("listening at %s: %w", path, err)
	}
	return listener, nil
}

// answer tells a client whether what it asked for was done.
func answer(client *wire, err error, fds ...int) {
	var r reply
	if err != nil {
		r.Failure = err.Error()
	}
	_ = send(client, r, fds...) // if the client is gone, serve finds out
}
