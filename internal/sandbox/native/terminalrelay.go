//go:build linux

package native

import (
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminalRelay copies between the caller's terminal and one that was made for a command.
// The caller's is raw, and is read, only while the caller is in the foreground.
type terminalRelay struct {
	in, out       int
	master, slave *os.File
	fresh         modes // of the new terminal
	resized       chan os.Signal
	drained       chan struct{}

	sync.Mutex
	saved  *term.State // nil unless we made the caller's terminal raw
	raw    modes
	closed bool
}

// relayTerminal replaces the terminals in stdio with a new one, and copies between the two.
func relayTerminal(stdio []int) (*terminalRelay, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	r := &terminalRelay{in: stdio[0], out: stdio[1], master: master, slave: slave}
	r.resized = make(chan os.Signal, 1)
	r.drained = make(chan struct{})
	r.fresh, _ = readModes(descriptor(slave))
	for i, fd := range stdio {
		if term.IsTerminal(fd) {
			stdio[i] = int(slave.Fd())
		}
	}
	r.resize()
	r.claim()
	signal.Notify(r.resized, unix.SIGWINCH)
	go func() {
		for range r.resized {
			r.resize()
		}
	}()
	go r.copyInput()
	go func() {
		_, _ = io.Copy(borrowed(r.out), master)
		close(r.drained)
	}()
	return r, nil
}

func (r *terminalRelay) resize() {
	if size, err := unix.IoctlGetWinsize(r.in, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(descriptor(r.master), unix.TIOCSWINSZ, size)
	}
}

// claim makes the caller's terminal raw if it is ours. A shell resets it whenever the job is stopped.
func (r *terminalRelay) claim() (ours, closed bool) {
	r.Lock()
	defer r.Unlock()
	if r.closed || !inForeground(r.in) {
		return false, r.closed
	}
	now, err := readModes(r.in)
	if err == nil && (r.saved == nil || now != r.raw) {
		r.saved, _ = term.MakeRaw(r.in)
		r.raw, _ = readModes(r.in)
		r.resize()
	}
	return true, false
}

// release undoes claim. It needs the lock.
func (r *terminalRelay) release() {
	if r.saved != nil && inForeground(r.in) {
		_ = term.Restore(r.in, r.saved) // it may have hung up
	}
	r.saved = nil
}

func (r *terminalRelay) copyInput() {
	const patience = 50 // milliseconds; nothing announces that a running job was brought to the foreground
	buffer := make([]byte, 4096)
	typed := false
	for {
		ours, closed := r.claim()
		switch {
		case closed:
			return
		case !ours:
			typed = false
			time.Sleep(patience * time.Millisecond)
		case !typed:
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(r.in), Events: unix.POLLIN}}, patience)
			typed = ready > 0
		default:
			typed = false
			n, err := borrowed(r.in).Read(buffer)
			if err != nil && err != unix.EINTR && err != unix.EAGAIN {
				return
			}
			_, _ = r.master.Write(buffer[:n]) // it fails only once we are closed
		}
	}
}

// pause gives the caller's terminal back, until resume is called.
func (r *terminalRelay) pause() (resume func()) {
	r.Lock()
	r.release()
	return func() {
		r.Unlock()
		r.claim()
	}
}

// close reports whether the command left its terminal's modes changed.
func (r *terminalRelay) close() (leftInDisorder bool) {
	left, err := readModes(descriptor(r.slave))
	r.slave.Close()
	select {
	case <-r.drained:
	case <-time.After(200 * time.Millisecond): // a background process still holds it
	}
	signal.Stop(r.resized)
	close(r.resized)
	r.Lock()
	defer r.Unlock()
	r.closed = true
	r.master.Close()
	r.release()
	return err == nil && left != r.fresh
}
