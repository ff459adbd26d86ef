//go:build linux

package detached

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"time"

	"github.com/ws/ws/internal/sandbox/native"
	"golang.org/x/sys/unix"
)

const (
	// longestBacklog is how many bytes a viewer may fall behind before it skips ahead.
	longestBacklog = 512 << 10
	// farewell is how long a viewer has to take its last messages.
	farewell = 5 * time.Second
)

// viewer is the holder's side of a connection to ws attach.
type viewer struct {
	conn net.Conn
	wake chan struct{} // has a value if there may be something to send
	sent chan struct{} // closed when nothing more will be sent

	// The holder's lock guards these.
	backlog []byte
	isLost  bool // the viewer is new or has fallen behind, so it needs a replay of the screen, not a backlog
	size    size
	end     *End
}

func (v *viewer) queue(output []byte) {
	v.isLost = v.isLost || len(v.backlog)+len(output) > longestBacklog
	if v.isLost {
		v.backlog = nil
	} else {
		v.backlog = append(v.backlog, output...)
	}
	v.notify()
}

// dismiss ends a viewer's attachment. Holder.send then writes the rest of the backlog, followed by the reason, end.
func (v *viewer) dismiss(end *End) {
	v.end = end
	_ = v.conn.SetWriteDeadline(time.Now().Add(farewell)) // the connection may be closed already
	v.notify()
}

func (v *viewer) notify() {
	select {
	case v.wake <- struct{}{}:
	default:
	}
}

func (h *Holder) accept() {
	for {
		conn, err := h.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(100 * time.Millisecond) // out of descriptors
		case isUser(conn.(*net.UnixConn)):
			go h.serve(conn)
		default:
			conn.Close()
		}
	}
}

// isUser reports whether the other end of a connection is a process of this user's that is in no sandbox. A task that
// has no namespaces can reach the socket.
func isUser(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	var peer *unix.Ucred
	_ = raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if peer == nil || err != nil {
		return false
	}
	// The ID is 0 for a process of another PID namespace, whose ancestors can't be checked.
	return int(peer.Uid) == os.Geteuid() && peer.Pid != 0 && !native.IsTask(int(peer.Pid))
}

// serve makes a connection the viewer, and passes its keys and sizes to the terminal until it closes.
func (h *Holder) serve(conn net.Conn) {
	defer conn.Close()
	messages := json.NewDecoder(conn)
	var first message
	if messages.Decode(&first) != nil || first.Size == nil {
		return // the other end only wanted to know that the holder runs
	}
	v := &viewer{conn: conn, wake: make(chan struct{}, 1), sent: make(chan struct{}), isLost: true, size: *first.Size}
	h.admit(v)
	defer h.release(v)
	go h.send(v)
	for {
		var m message
		if messages.Decode(&m) != nil {
			return
		}
		if m.Size != nil {
			h.resize(v, *m.Size)
		}
		_, _ = h.master.Write(m.Data) // the master is never closed
	}
}

// admit makes v the viewer. An earlier viewer is dismissed, since it may be on an SSH connection that has died
// unnoticed, and would then lock the user out.
func (h *Holder) admit(v *viewer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.viewer != nil {
		h.viewer.dismiss(&End{Replaced: true})
	}
	h.viewer = v
	v.end = h.end
	v.notify()
}

func (h *Holder) release(v *viewer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	v.dismiss(&End{})
	if h.viewer == v {
		h.viewer = nil
		// If the user pressed Ctrl-S before leaving, the command's output would stay blocked. TCOON restarts only
		// output that TCOOFF has stopped, so both are needed.
		_ = unix.IoctlSetInt(unix.Stdout, unix.TCXONC, unix.TCOOFF)
		_ = unix.IoctlSetInt(unix.Stdout, unix.TCXONC, unix.TCOON)
	}
}

func (h *Holder) resize(v *viewer, to size) {
	h.mu.Lock()
	defer h.mu.Unlock()
	v.size = to
	if h.viewer == v {
		to.set(masterFd)
	}
}

// send writes to a viewer whatever is queued for it, until the viewer is dismissed or gone.
func (h *Holder) send(v *viewer) {
	defer close(v.sent)
	defer v.conn.Close()
	messages := json.NewEncoder(v.conn)
	for range v.wake {
		m := h.next(v)
		if messages.Encode(m) != nil || m.End != nil {
			return
		}
	}
}

// next takes what is queued for a viewer. A viewer that has missed output gets a replay of the screen instead.
func (h *Holder) next(v *viewer) message {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := message{Data: v.backlog, End: v.end}
	if v.isLost {
		m.Data = h.screen.replay()
	}
	if v.isLost && v.end == nil {
		h.askForRedraw(v)
	}
	v.backlog = nil
	v.isLost = false
	return m
}

// askForRedraw gives the terminal the viewer's size in a way that makes a full-screen program draw everything again.
// Most do so only if the size has really changed, so the terminal may be a column narrower for a moment. The caller
// holds the lock.
func (h *Holder) askForRedraw(v *viewer) {
	const moment = 100 * time.Millisecond
	now := sizeOf(masterFd)
	if !v.size.isKnown() {
		v.size = now
	}
	if v.size != now {
		v.size.set(masterFd)
		return
	}
	size{now.Rows, now.Columns - 1}.set(masterFd)
	time.AfterFunc(moment, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.viewer == v || h.viewer == nil {
			v.size.set(masterFd)
		}
	})
}
