//go:build unix

package fsx

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// Detach prepares a command that is to outlive this process. The command gets a session of its own, and none of the
// descriptors that this process has inherited, since one of them may hold a lock, or keep a pipe's reader waiting.
func Detach(cmd *exec.Cmd) {
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	highest := syscall.Stderr
	open, _ := os.ReadDir("/proc/self/fd") // only Linux starts such commands
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		highest = max(highest, fd)
	}
	cmd.ExtraFiles = make([]*os.File, highest-syscall.Stderr) // a nil file is closed in the command
}
