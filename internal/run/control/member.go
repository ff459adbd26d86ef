package control

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Member is one of the commands that share a run. The run's record names only one command, which may have ended long
// ago. So each command keeps a file in the run's directory, and holds a lock on that file until the command ends.
type Member struct {
	Command store.Command
	Agent   string // the agent's name; "" for any other command
	PID     int    // of the ws that runs the command

	isAlive bool // false if that ws was killed
	turn    Turn
}

const memberPrefix = "member-"

// Enrol makes a command of this process a member of the workspace's run, until leave is called. If the file can't be
// written, as on a full disk, the command runs all the same, and the run's record stands in for it.
func Enrol(w project.Workspace, command store.Command, agent string) (leave func()) {
	path := w.Folder().Path(store.OneRun.Named(memberPrefix + overlay.NewID()))
	lock, err := fsx.OpenLock(path)
	if err != nil {
		return func() {}
	}
	data, _ := json.Marshal(Member{Command: command, Agent: agent, PID: os.Getpid()}) // it holds only plain values
	if lock.Share() == nil {
		// os.WriteFile would truncate the file, and ext4 sends a truncated file to the disk when it is closed.
		if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			_, _ = file.Write(data)
			file.Close()
		}
	}
	return func() {
		_ = os.Remove(path) // without its lock, the file counts as dead
		lock.Release()
		if agent != "" {
			_ = os.Remove(turnFile(w, os.Getpid())) // there may have been no turn
		}
	}
}

// allMembers returns the commands of the workspace's run whose ends were not seen, oldest first.
func allMembers(w project.Workspace) (all []Member) {
	dir := w.Folder().Path(string(store.OneRun))
	entries, _ := os.ReadDir(dir) // without a run there is no directory
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), memberPrefix) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		data, _ := os.ReadFile(path) // the command may be starting or ending
		var m Member
		if json.Unmarshal(data, &m) == nil {
			m.isAlive = fsx.Held(path)
			m.turn = readTurn(w, m.PID)
			all = append(all, m)
		}
	}
	slices.SortFunc(all, func(a, b Member) int { return a.Command.Started.Compare(b.Command.Started) })
	return all
}

func liveMembers(w project.Workspace) []Member {
	return slices.DeleteFunc(allMembers(w), func(m Member) bool { return !m.isAlive })
}

// lead returns the member that stands for a run: an agent that waits for the user, or else one that works, or else any
// agent, or else the oldest command.
func lead(members []Member, run *store.Run) Member {
	if len(members) == 0 && run.Ended {
		return Member{Command: run.Command}
	}
	if len(members) == 0 {
		return Member{Command: run.Command, Agent: run.Agent.Name}
	}
	return slices.MaxFunc(members, func(a, b Member) int { return cmp.Compare(a.rank(), b.rank()) })
}

func (m Member) rank() int {
	switch {
	case m.turn.isWorking():
		return 2
	case m.turn.hasBegun():
		return 3
	case m.Agent != "":
		return 1
	}
	return 0
}

// Describe returns the command line of what is running in a run, for a message.
func Describe(w project.Workspace, run *store.Run) string {
	return text.Command(lead(liveMembers(w), run).Command.Args()...)
}

// lastCommand returns the command that the step of a dead run is named after. An agent that was in a turn gives the
// step its prompt.
func lastCommand(w project.Workspace, run *store.Run) store.Command {
	if run.Ended {
		return run.Command
	}
	m := lead(allMembers(w), run)
	m.Command.Label = m.turn.Unfinished()
	return m.Command
}
