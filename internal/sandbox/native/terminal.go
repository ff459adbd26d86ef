//go:build linux

package native

import (
	"io"
	"os"
	"os/signal"
	"runtime"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

func openTerminal() (int, error) { return unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0) }

func hasTerminal() bool {
	fd, err := openTerminal()
	if err == nil {
		unix.Close(fd)
	}
	return err == nil
}

// suspend stops the caller's job, as the terminal would have had the command
// been in it. An editor that handles Ctrl-Z itself can only signal the sandbox.
func suspend(signals chan<- os.Signal) {
	if !hasTerminal() {
		return
	}
	// SIGTTIN stops like SIGTSTP, which we are catching. Unlike SIGSTOP it does
	// nothing where there is no shell to resume us; then the command just goes on.
	signal.Ignore(unix.SIGTSTP)
	_ = unix.Kill(0, unix.SIGTSTP)
	signal.Reset(unix.SIGTSTP)
	runtime.LockOSThread()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGTTIN)
	runtime.UnlockOSThread()
	signal.Notify(signals, unix.SIGTSTP)
	signals <- unix.SIGCONT
}

// keepTerminal returns a function that takes the terminal back. A shell in the
// sandbox makes itself the foreground job and can't name ours to hand it back.
func keepTerminal() (restore func()) {
	tty, err := openTerminal()
	if err != nil {
		return func() {}
	}
	return func() {
		defer unix.Close(tty)
		owner, err := unix.IoctlGetUint32(tty, unix.TIOCGPGRP)
		if err != nil || int(owner) == unix.Getpgrp() {
			return
		}
		if ownerIsGone := unix.Kill(-int(owner), 0) == unix.ESRCH; !ownerIsGone {
			return
		}
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var blocked, old unix.Sigset_t
		blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
		if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &old); err == nil {
			_ = unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, unix.Getpgrp())
			_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
		}
	}
}

// relayTerminal replaces the terminals in stdio with a new one, and copies between the two.
func relayTerminal(stdio []int) (done func(), _ error) {
	in, out := stdio[0], stdio[1]
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	resize := func() {
		if size, err := unix.IoctlGetWinsize(in, unix.TIOCGWINSZ); err == nil {
			_ = unix.IoctlSetWinsize(descriptor(master), unix.TIOCSWINSZ, size)
		}
	}
	resize()
	saved, err := term.MakeRaw(in)
	if err != nil {
		master.Close()
		slave.Close()
		return nil, err
	}
	for i, fd := range stdio {
		if term.IsTerminal(fd) {
			stdio[i] = int(slave.Fd())
		}
	}
	resized := make(chan os.Signal, 1)
	drained := make(chan struct{})
	signal.Notify(resized, unix.SIGWINCH)
	go func() {
		for range resized {
			resize()
		}
	}()
	go func() { _, _ = io.Copy(master, borrowed(in)) }()
	go func() {
		_, _ = io.Copy(borrowed(out), master)
		close(drained)
	}()
	return func() {
		slave.Close()
		select {
		case <-drained:
		case <-time.After(200 * time.Millisecond): // a background process still holds it
		}
		signal.Stop(resized)
		close(resized)
		master.Close()
		_ = term.Restore(in, saved)
	}, nil
}

// borrowed is a descriptor that somebody else will close.
type borrowed int

func (b borrowed) Read(p []byte) (int, error) {
	n, err := unix.Read(int(b), p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}

func (b borrowed) Write(p []byte) (int, error) {
	n, err := unix.Write(int(b), p)
	return max(n, 0), err
}
