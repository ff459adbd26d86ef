//go:build linux

package native

import (
	"io"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"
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
		withoutStopping(func() { _ = unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, unix.Getpgrp()) })
	}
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
