package control

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Turn is an agent's work on one prompt. A run's directory holds the latest Turn of each agent, under the ID of the
// process that runs the agent, so that any ws can say what the agent is doing.
type Turn struct {
	Prompt   text.Raw
	IsOpen   bool      // the turn has begun, and has not ended
	IsAsking bool      // the agent has stopped within the turn, to ask the user something
	Since    time.Time // when the agent began to work or to wait; zero before the first turn
	// IsFromOutside means that a front end outside the sandbox marks the agent's turns, so the agent's hooks must not.
	IsFromOutside bool

	file string
}

func turnFile(w project.Workspace, pid int) string {
	return w.Folder().Path(store.OneRun.Named("turn-" + strconv.Itoa(pid)))
}

func refusalsFile(w project.Workspace) string { return w.Folder().Path(store.OneRun.Named("refusals")) }

func readTurn(w project.Workspace, pid int) Turn {
	turn := Turn{file: turnFile(w, pid)}
	data, _ := os.ReadFile(turn.file) // there is none before the first turn
	_ = json.Unmarshal(data, &turn)
	return turn
}

// OwnTurn returns the latest turn of the agent that this process runs in the workspace.
func OwnTurn(w project.Workspace) Turn { return readTurn(w, os.Getpid()) }

// ReadTurn is OwnTurn, unless only other processes run commands in the workspace. It then returns their agent's turn.
func ReadTurn(w project.Workspace) Turn {
	members := liveMembers(w)
	if len(members) == 0 || slices.ContainsFunc(members, func(m Member) bool { return m.PID == os.Getpid() }) {
		return OwnTurn(w)
	}
	return lead(members, nil).turn
}

// OpenPrompt returns the prompt that an agent in the workspace is working on, or "" if none is in a turn.
func OpenPrompt(w project.Workspace) (prompt text.Raw) {
	for _, m := range liveMembers(w) {
		prompt = cmp.Or(prompt, m.turn.Unfinished())
	}
	return prompt
}

// Unfinished returns the prompt of a turn that has not ended, or else "".
func (turn *Turn) Unfinished() text.Raw {
	if !turn.IsOpen {
		return ""
	}
	return turn.Prompt
}

func (turn *Turn) hasBegun() bool  { return !turn.Since.IsZero() }
func (turn *Turn) isWorking() bool { return turn.IsOpen && !turn.IsAsking }

// Begin opens a new turn. The hosts that were refused until now no longer count as blocking the agent.
func (turn *Turn) Begin(w project.Workspace, prompt string) {
	_ = os.Remove(refusalsFile(w)) // there may be none
	turn.Prompt = storedLabel(strings.Join(strings.Fields(prompt), " "))
	turn.set(true, false)
}

// End closes the turn, and returns the label for its step. prompt is for an agent that has not marked the turn's start.
func (turn *Turn) End(prompt string) (label string) {
	prompt = cmp.Or(string(turn.Unfinished()), prompt)
	turn.Prompt = cmp.Or(storedLabel(prompt), turn.Prompt)
	turn.set(false, false)
	return prompt
}

// Ask notes whether the agent is waiting for an answer within an open turn.
func (turn *Turn) Ask(isAsking bool) {
	if turn.IsOpen && turn.IsAsking != isAsking {
		turn.set(true, isAsking)
	}
}

func (turn *Turn) set(isOpen, isAsking bool) {
	turn.IsOpen = isOpen
	turn.IsAsking = isAsking
	turn.Since = time.Now().UTC()
	data, _ := json.Marshal(turn)                      // it holds only plain values
	_ = fsx.ReplaceFile(turn.file, data, 0o600, false) // without a run there is no directory, and no reader
}

// NoteRefusal notes that the workspace's run was refused a host. The journal has only the first refusal of each host,
// and so can't say whether the present turn has met one.
func NoteRefusal(w project.Workspace, address string) {
	const most = 20 // the task picks the names
	if hosts := refusals(w); len(hosts) < most && !slices.Contains(hosts, address) {
		data, _ := json.Marshal(append(hosts, address))
		_ = fsx.ReplaceFile(refusalsFile(w), data, 0o600, false) // ws approve lists the host all the same
	}
}

func refusals(w project.Workspace) (hosts []string) {
	data, _ := os.ReadFile(refusalsFile(w)) // most runs have none
	_ = json.Unmarshal(data, &hosts)
	return hosts
}

// Activity says what a running task is doing. workspace.Task explains the fields.
type Activity struct {
	State     string
	Since     time.Time
	Prompt    string
	BlockedOn []string
}

func activityOf(w project.Workspace, m Member, requests []store.Request) Activity {
	marksTurns := m.turn.hasBegun() || agent.MarksTurns(m.Agent)
	a := Activity{State: "running", Since: m.Command.Started}
	if !marksTurns && m.Agent == "" {
		return a
	}
	a.Since = cmp.Or(m.turn.Since, a.Since)
	a.Prompt = string(m.turn.Prompt)
	a.BlockedOn = slices.DeleteFunc(refusals(w), func(host string) bool { return isRuledOn(host, requests) })
	switch {
	case len(a.BlockedOn) > 0:
		a.State = "blocked"
	case m.turn.isWorking():
		a.State = "working"
	case marksTurns:
		a.State = "waiting"
	}
	return a
}

func isRuledOn(host string, requests []store.Request) bool {
	return slices.ContainsFunc(requests, func(r store.Request) bool {
		return r.Verdict != store.HostRefused && !r.Lapsed(time.Now()) && egress.Covers(r.Host, host)
	})
}
