package native

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/proc"
)

// runsGit reports whether a git is at work among some processes.
//
// A running git has read refs and the index, and will write what follows from them. Its locks cover only part of that
// time. So ws changes git's state in a view only while there is no such process.
func runsGit(processes []proc.Process) bool {
	return slices.ContainsFunc(processes, func(p proc.Process) bool {
		line, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/cmdline") // it may have ended
		return isGitAtWork(strings.Split(string(line), "\x00"))
	})
}

// isGitAtWork reports whether a command line is git's. It leaves out the gits that wait for requests, which can last as
// long as the task, and write no state.
func isGitAtWork(argv []string) bool {
	program := fsx.Base(argv[0])
	if program != "git" && !strings.HasPrefix(program, "git-") {
		return false
	}
	return !slices.ContainsFunc(argv, func(arg string) bool {
		return strings.HasSuffix(arg, "--daemon") || strings.HasPrefix(arg, "--batch") || arg == "daemon" ||
			fsx.Base(arg) == "git-daemon"
	})
}
