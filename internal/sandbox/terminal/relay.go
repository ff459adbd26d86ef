//go:build linux

package terminal

import (
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/creack/pty"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// relay copies between the caller's terminal and a pseudo-terminal that was made for a command. The caller's terminal
// is made raw, and is read, only while the caller is in the foreground.
type relay struct {
	in, out       int
	master, slave *os.File
	fresh         modes // those that the pseudo-terminal started with
	resized       chan os.Signal
	drained       chan struct{}

	sync.Mutex
	saved  *term.State // nil unless we made the caller's terminal raw
	raw    modes
	closed bool
}

// startRelay replaces the terminals in stdio with a new pseudo-terminal, and starts copying in both directions.
func startRelay(stdio []int) (*relay, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	r := &relay{in: stdio[0], out: stdio[1], master: master, slave: slave}
	r.resized = make(chan os.Signal, 1)
	r.drained = make(chan struct{})
	r.fresh, _ = readModes(rawfd.Of(slave))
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
		_, _ = io.Copy(rawfd.Borrowed(r.out), master)
		close(r.drained)
	}()
	return r, nil
}

func (r *relay) resize() {
	if size, err := unix.IoctlGetWinsize(r.in, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(rawfd.Of(r.master), unix.TIOCSWINSZ, size)
	}
}

// claim makes the caller's terminal raw if our job is in the foreground. It is called again and again, because a shell
// resets the modes whenever the job is stopped.
func (r *relay) claim() (ours, closed bool) {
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

// release undoes claim. The caller holds the lock.
func (r *relay) release() {
	if r.saved != nil && inForeground(r.in) {
		_ = term.Restore(r.in, r.saved) // it may have hung up
	}
	r.saved = nil
}

func (r *relay) copyInput() {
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
			n, err := rawfd.Borrowed(r.in).Read(buffer)
			if err != nil && err != unix.EINTR && err != unix.EAGAIN {
				return
			}
			_, _ = r.master.Write(buffer[:n]) // it fails only once we are closed
		}
	}
}

// pause gives the caller's terminal back, until resume is called.
func (r *relay) pause() (resume func()) {
	r.Lock()
	r.release()
	return func() {
		r.Unlock()
		r.claim()
	}
}

// close ends the relay, and reports whether the command left the pseudo-terminal's modes changed.
func (r *relay) close() (leftInDisorder bool) {
	left, err := readModes(rawfd.Of(r.slave))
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
