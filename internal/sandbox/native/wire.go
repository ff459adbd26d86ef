//go:build linux

package native

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// wire carries messages and descriptors over a Unix stream socket. Each
// message has its length in front, so a read never takes the next one's descriptors.
type wire struct {
	fd      int
	sending sync.Mutex
}

func newWire(fd int) *wire { return &wire{fd: fd} }

// close makes every later send fail. A send could otherwise reach a new descriptor that has got the same number.
func (w *wire) close() {
	_ = unix.Shutdown(w.fd, unix.SHUT_RDWR) // for a send that is under way
	w.sending.Lock()
	defer w.sending.Unlock()
	unix.Close(w.fd)
	w.fd = -1
}

// send sends a message of one of the messageTypes, with copies of the descriptors fds.
func send(w *wire, message any, fds ...int) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	data := marshal(make([]byte, 4, 1024), message)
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

// receive waits for a message of type M, and returns it with the descriptors that came along. If M is any, it accepts a
// message of every type.
func receive[M any](w *wire) (m M, fds []int, err error) {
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
	m, isExpected := unmarshal(body).(M)
	if !isExpected {
		return m, fds, errProtocol
	}
	return m, fds, nil
}

// answer tells a client whether its request was carried out. The descriptors are sent only if it was.
func answer(client *wire, err error, fds ...int) {
	var r reply
	if err != nil {
		r.Failure, fds = err.Error(), nil
	}
	_ = send(client, r, fds...) // if the client is gone, serve finds out
}

// receiveAnswer waits for a reply, and returns its Failure as an error.
func receiveAnswer(w *wire) (reply, []int, error) {
	r, fds, err := receive[reply](w)
	if r.Failure != "" {
		err = errors.New(r.Failure)
	}
	return r, fds, err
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
