//go:build linux

package native

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/sandbox/native/boot"
	"golang.org/x/sys/unix"
)

// IsTask reports whether a process or thread is in a sandbox.
// None can leave its init's family, since init adopts orphans.
func IsTask(pid int) bool {
	const mostAncestors = 10_000
	at := pid
	for range mostAncestors {
		if at <= 1 {
			return false
		}
		parent := parentOf(at)
		if parent < 0 && at == pid {
			return true // it is gone, so nothing vouches for it
		}
		if parent < 0 {
			at = pid // an ancestor ended just now, and its children have another parent
			continue
		}
		at = parent
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", at))
		if strings.HasPrefix(string(name), boot.Name+"\x00") {
			return true
		}
	}
	return true
}

// parentOf returns -1 for a process that is gone, and 0 for one that is another user's and hidden from us.
func parentOf(pid int) int {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil && isGone(pid) {
		return -1
	}
	// PID (NAME) STATE PARENT …, where the name can hold anything.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 2 {
		return 0
	}
	parent, _ := strconv.Atoi(fields[1])
	return parent
}

func isGone(pid int) bool { return unix.Kill(pid, 0) == unix.ESRCH }
