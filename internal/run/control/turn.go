package control

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Turn is an agent's work on one prompt. A run's directory holds its latest Turn, so that any ws can say what the agent
// is doing.
type Turn struct {
	Prompt   text.Raw
	IsOpen   bool      // the turn has begun, and has not ended
	IsAsking bool      // the agent has stopped within the turn, to ask the user something
	Since    time.Time // when the agent began to work or to wait; zero before the first turn
	// IsFromOutside means that a front end outside the sandbox marks the run's turns, so the agent's hooks must not.
	IsFromOutside bool
}

func turnFile(w project.Workspace) string     { return w.Folder().Path(store.OneRun.Named("turn")) }
func refusalsFile(w project.Workspace) string { return w.Folder().Path(store.OneRun.Named("refusals")) }

// ReadTurn returns the latest turn of the workspace's run, which is zero if there has been none.
func ReadTurn(w project.Workspace) (turn Turn) {
	data, _ := os.ReadFile(turnFile(w))
	_ = json.Unmarshal(data, &turn)
	return turn
}

// Begin opens a new turn. The hosts that were refused until now no longer count as blocking the agent.
func (turn *Turn) Begin(w project.Workspace, prompt string) {
	_ = os.Remove(refusalsFile(w)) // there may be none
	turn.Prompt = storedLabel(strings.Join(strings.Fields(prompt), " "))
	turn.set(w, true, false)
}

// End closes the turn, and returns the label for its step. prompt is for an agent that has not marked the turn's start.
func (turn *Turn) End(w project.Workspace, prompt string) (label string) {
	if turn.IsOpen {
		prompt = cmp.Or(string(turn.Prompt), prompt)
	}
	turn.Prompt = cmp.Or(storedLabel(prompt), turn.Prompt)
	turn.set(w, false, false)
	return prompt
}

// Ask notes whether the agent is waiting for an answer within an open turn.
func (turn *Turn) Ask(w project.Workspace, isAsking bool) {
	if turn.IsOpen && turn.IsAsking != isAsking {
		turn.set(w, true, isAsking)
	}
}

func (turn *Turn) set(w project.Workspace, isOpen, isAsking bool) {
	turn.IsOpen = isOpen
	turn.IsAsking = isAsking
	turn.Since = time.Now().UTC()
	data, _ := json.Marshal(turn)                        // it holds only plain values
	_ = fsx.ReplaceFile(turnFile(w), data, 0o600, false) // without a run there is no directory, and no reader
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

func activityOf(w project.Workspace, run *store.Run, requests []store.Request) Activity {
	turn := ReadTurn(w)
	marksTurns := !turn.Since.IsZero() || agent.MarksTurns(run.Agent.Name)
	a := Activity{State: "running", Since: run.Started}
	if run.Ended || !marksTurns && run.Agent.Name == "" {
		return a
	}
	a.Since = cmp.Or(turn.Since, run.Started)
	a.Prompt = string(turn.Prompt)
	a.BlockedOn = slices.DeleteFunc(refusals(w), func(host string) bool { return isRuledOn(host, requests) })
	switch {
	case len(a.BlockedOn) > 0:
		a.State = "blocked"
	case turn.IsOpen && !turn.IsAsking:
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
