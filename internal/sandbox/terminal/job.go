//go:build linux

package terminal

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/proc"
	"golang.org/x/sys/unix"
)

func openTerminal() (int, error) { return unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0) }

// Exists reports whether this process has a controlling terminal.
func Exists() bool {
	fd, err := openTerminal()
	if err == nil {
		unix.Close(fd)
	}
	return err == nil
}

// Catch is signal.Notify, except that it leaves ignored signals ignored. Commands then inherit that setting, as nohup
// expects.
func Catch(c chan<- os.Signal, signals ...os.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
}

// stopJob stops the caller's job, as the terminal would have done if the command were in that job, and returns when the
// job is continued. An editor that handles Ctrl-Z itself can signal only the sandbox's processes.
func stopJob(signals chan<- os.Signal) {
	if !Exists() {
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

// keepTerminal returns a function that makes the caller's job the foreground job again. A shell in the sandbox takes
// the terminal for itself, and does not hand it back if it is killed.
func keepTerminal() (restore func()) {
	tty, err := openTerminal()
	if err != nil {
		return func() {}
	}
	return func() {
		defer unix.Close(tty)
		owner, err := unix.IoctlGetUint32(tty, unix.TIOCGPGRP)
		if err == nil && int(owner) != unix.Getpgrp() && unix.Kill(-int(owner), 0) == unix.ESRCH { // the owner is gone
			withoutStopping(func() { _ = unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, unix.Getpgrp()) })
		}
	}
}

// Reclaim makes the caller's job the foreground job, if a job of a shell in the caller's sandbox has the terminal.
func Reclaim() {
	tty, err := openTerminal()
	if err != nil {
		return
	}
	defer unix.Close(tty)
	if inForeground(tty) {
		withoutStopping(func() { _ = unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, unix.Getpgrp()) })
	}
}

// inForeground reports whether the terminal belongs to our job, or to a job of a shell in our sandbox.
func inForeground(tty int) bool {
	owner, err := unix.IoctlGetUint32(tty, unix.TIOCGPGRP)
	if err != nil {
		return err == unix.ENOTTY // it is not our controlling terminal, so it knows of no jobs
	}
	return int(owner) == unix.Getpgrp() || startedByUs(int(owner))
}

// startedByUs reports whether pid is a descendant of this process. It is called many times a second, so it walks up
// from pid, where proc.IsDescendant would read all of /proc.
func startedByUs(pid int) bool {
	const deepest = 64
	for range deepest {
		p, found := proc.Read(pid)
		if !found {
			return false
		}
		if p.Parent == os.Getpid() {
			return true
		}
		pid = p.Parent
	}
	return false
}

// underJobControl reports whether our parent is a shell that takes the terminal back when we end.
func underJobControl() bool {
	parentGroup, _ := unix.Getpgid(os.Getppid())
	parentSession, _ := unix.Getsid(os.Getppid())
	session, _ := unix.Getsid(0)
	return parentSession == session && parentGroup != unix.Getpgrp()
}

// plainFilters never set a terminal's modes.
var plainFilters = []string{"cat", "tee", "grep", "sed", "awk", "head", "tail", "cut", "tr", "sort", "uniq", "wc"}

// pipelineMayOwnTerminal reports whether a program of our job that reads from a pipe is
// still running, and could be a pager. Nothing tells who set a terminal's modes, so this errs towards yes.
func pipelineMayOwnTerminal() bool {
	for _, pid := range proc.Numbered("/proc") {
		group, _ := unix.Getpgid(pid)
		if group != unix.Getpgrp() || pid == os.Getpid() {
			continue
		}
		var input unix.Stat_t
		err := unix.Stat(fmt.Sprintf("/proc/%d/fd/0", pid), &input)
		if err == unix.ENOENT || (err == nil && !isPipeMode(input.Mode)) {
			continue
		}
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		if !slices.Contains(plainFilters, strings.TrimSpace(string(name))) && !startedByUs(pid) {
			return true
		}
	}
	return false
}

func isPipe(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && isPipeMode(st.Mode)
}

// isPipeMode counts sockets as pipes, since some shells build their pipelines from sockets.
func isPipeMode(mode uint32) bool {
	kind := mode & unix.S_IFMT
	return kind == unix.S_IFIFO || kind == unix.S_IFSOCK
}
