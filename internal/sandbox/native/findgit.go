package native

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// A git that is running has read refs and the index, and will write what follows from them. Its locks cover only
// part of that time. So ws changes git's state in a view only while there is no such process.

// RunsGit reports whether any of the paused processes is a git at work.
func (s *client) RunsGit() (bool, error) {
	answer, err := s.ask(request{FindGit: true})
	return answer.RunsGit, err
}

// runsGit looks among the descendants of this process.
func runsGit() bool {
	return slices.ContainsFunc(descendants(os.Getpid()), func(p process) bool {
		line, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/cmdline") // it may have ended
		return isGitAtWork(strings.Split(string(line), "\x00"))
	})
}

// isGitAtWork leaves out the gits that wait for requests. Those can last as long as the task, and write no state.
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

// askGuestsForGit comes just before a pause. Only its deputy can see the processes of a command under gVisor,
// and that is paused with them. A deputy that does not answer counts as a yes.
func (in *initProcess) askGuestsForGit() {
	const patience = time.Second
	in.guestsRunGit.Store(false)
	for _, g := range in.guests() {
		select {
		case <-g.runsGit: // too late for an earlier pause
		default:
		}
		g.tell(request{FindGit: true})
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
