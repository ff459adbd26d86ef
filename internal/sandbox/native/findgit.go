package native

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/proc"
)

// runsGit reports whether a git is at work among the descendants of this process.
//
// A running git has read refs and the index, and will write what follows from them. Its locks cover only part of that
// time. So ws changes git's state in a view only while there is no such process.
func runsGit() bool {
	return slices.ContainsFunc(proc.Descendants(os.Getpid()), func(p proc.Process) bool {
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

// askGuestsForGit sets guestsRunGit, just before a pause. Only the guest init can see the processes of a command under
// gVisor, and it is paused with them. A guest init that does not answer counts as a yes.
func (in *initProcess) askGuestsForGit() {
	const patience = time.Second
	in.guestsRunGit.Store(false)
	for _, g := range in.guests() {
		select {
		case <-g.runsGit: // too late for an earlier pause
		default:
		}
		g.tell(findGitRequest{})
		runsGit := true
		select {
		case runsGit = <-g.runsGit:
		case <-g.heardAll:
			runsGit = false
		case <-time.After(patience):
		}
		in.guestsRunGit.CompareAndSwap(false, runsGit)
	}
}

func (in *initProcess) guests() (guests []*guest) {
	in.Lock()
	defer in.Unlock()
	for _, c := range in.commands {
		if c.guest != nil {
			guests = append(guests, c.guest)
		}
	}
	return guests
}
