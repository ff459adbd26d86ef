//go:build linux

package native

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// inForeground reports whether the terminal belongs to our job, or to a job of a shell in our sandbox.
func inForeground(tty int) bool {
	owner, err := unix.IoctlGetUint32(tty, unix.TIOCGPGRP)
	if err != nil {
		return err == unix.ENOTTY // it is not our controlling terminal, so it knows of no jobs
	}
	return int(owner) == unix.Getpgrp() || startedByUs(int(owner))
}

// startedByUs is isDescendant without reading all of /proc.
func startedByUs(pid int) bool {
	const deepest = 64
	for range deepest {
		p, found := readProcess(pid)
		if !found {
			return false
		}
		if p.parent == os.Getpid() {
			return true
		}
		pid = p.parent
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
	for _, pid := range numbered("/proc") {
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

// isPipeMode counts sockets too, of which some shells make their pipelines.
func isPipeMode(mode uint32) bool {
	kind := mode & unix.S_IFMT
	return kind == unix.S_IFIFO || kind == unix.S_IFSOCK
}
