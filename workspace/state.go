//go:build linux

package workspace

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// The journal's record types. An apply, a gate's fixes and the undo of either
// are the note of a transaction's commit record instead, with Op saying which.
const (
	typeRun     = "run"     // a sandbox was set up
	typeJoin    = "join"    // another command joined it
	typeExit    = "exit"    // a command ended before the others
	typeSeen    = "seen"    // a look at a running task found new changes
	typeStep    = "step"    // a run, sync or undo was sealed as a checkpoint
	typeNet     = "net"     // the proxy decided on a host
	typeApprove = "approve" // the user granted or denied one
	typeKill    = "kill"
	typeRefuse  = "refuse" // an apply or commit was stopped
	typeDiscard = "discard"
	typeRewind  = "rewind"
	typeUndo    = "undo"
	typeFork    = "fork"
	typeSet     = "set" // a workspace was set up or closed with nothing to undo
	typeTrust   = "trust"
	typeRepair  = "repair"
	typeExpire  = "expire" // undo data was dropped

	opApply  = "apply"
	opGate   = "gate"
	opExport = "export"
)

// state is the fold of a journal. It holds nothing that grows with history:
// steps and undo data are found by scanning from the record numbers kept here.
type state struct {
	Heads     map[string]*head     `json:"workspaces"`
	Network   map[string][]Request `json:"network,omitempty"` // by workspace
	Tx        rollback.Pending     `json:"tx,omitzero"`
	UndoSince int64                `json:"undo_since,omitempty"`

	latest time.Time // of the last record
}

// head is one workspace.
type head struct {
	Stack   overlay.Stack `json:"stack,omitempty"`
	Step    int           `json:"step"`
	Tip     int64         `json:"tip,omitempty"` // the record of that step
	Since   int64         `json:"since"`         // no step of it is in an older record
	Exit    int           `json:"exit,omitempty"`
	Updated time.Time     `json:"updated"`
	Cow     []text.Raw    `json:"cow,omitempty"`
	Boot    boot          `json:"boot,omitzero"` // in which its layers were last known to be whole
	Run     *run          `json:"run,omitempty"` // not sealed yet
}

// event is the data of a record. One that changes a workspace holds its whole new head.
type event struct {
	Op        string `json:"op,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	Head      *head  `json:"head,omitempty"`
	Closed    bool   `json:"closed,omitempty"`

	Step    *step    `json:"step,omitempty"`
	Command *command `json:"command,omitempty"`
	Quiet   bool     `json:"quiet,omitempty"`
	Net     *Request `json:"net,omitempty"`

	Undo    *undoData `json:"undo,omitempty"`    // how to take this back
	Settles []int64   `json:"settles,omitempty"` // the records whose undo data this used or dropped
	Since   int64     `json:"since,omitempty"`   // no undo data is older

	Changed  int        `json:"changed,omitempty"`
	Paths    []text.Raw `json:"paths,omitempty"`     // the first few of them
	PathList string     `json:"path_list,omitempty"` // the file that names them all, if there are more
	Hash     string     `json:"hash,omitempty"`
	Detail   string     `json:"detail,omitempty"`

	allPaths []string // until they are stored
}

// step is a checkpoint. Its stack is in the event's head.
type step struct {
	command
	Parent int64         `json:"parent,omitempty"` // the record of the step before
	Layer  overlay.Layer `json:"layer,omitzero"`   // its own changes
}

// command is who ran what, and how it ended.
type command struct {
	Argv     []text.Raw    `json:"argv"`
	Dir      text.Raw      `json:"dir,omitempty"`
	UID      int           `json:"uid"`
	Profile  string        `json:"profile,omitempty"`
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration,omitempty"`
	ExitCode int           `json:"exit_code"`
	Stopped  string        `json:"stopped,omitempty"`
	Usage    Usage         `json:"usage,omitzero"`
}

// undoData is what an apply, discard or rewind replaced.
type undoData struct {
	Was      *head  `json:"was,omitempty"`
	Tx       string `json:"tx,omitempty"` // its directory holds the displaced files and the manifest
	Manifest string `json:"manifest,omitempty"`
	Bytes    int64  `json:"bytes"`
}

func (s *state) observe(r journal.Record) error {
	s.latest = r.Time
	if r.Type == journal.TypeSnapshot {
		*s = state{latest: r.Time}
		return json.Unmarshal(r.Data, s)
	}
	e, ok, err := decodeEvent(r, &s.Tx)
	if ok {
		s.fold(r, e)
	}
	return err
}

// decodeEvent returns the event in a record, if it has one.
func decodeEvent(r journal.Record, tx *rollback.Pending) (e event, ok bool, _ error) {
	data, err := tx.Observe(r)
	if slices.Contains([]string{typeRun, typeJoin, typeExit, typeSeen, typeStep, typeNet, typeApprove, typeKill, typeRefuse,
		typeDiscard, typeRewind, typeUndo, typeFork, typeSet, typeTrust, typeRepair, typeExpire}, r.Type) {
		data, e.Op = r.Data, r.Type
	}
	if err != nil || data == nil {
		return e, false, err
	}
	err = json.Unmarshal(data, &e)
	return e, err == nil, err
}

func (s *state) fold(r journal.Record, e event) {
	if s.Heads == nil {
		s.Heads = map[string]*head{}
	}
	switch h := s.Heads[e.Workspace]; {
	case e.Closed:
		delete(s.Heads, e.Workspace)
		delete(s.Network, e.Workspace)
	case e.Head != nil:
		s.Heads[e.Workspace] = e.Head
	case e.Net != nil:
		s.noteRequest(e.Workspace, *e.Net, r.Time)
	case r.Type == typeJoin && h != nil && h.Run != nil && h.Run.Quiet && !e.Quiet:
		h.Run.command, h.Run.Quiet, h.Run.Ended = *e.Command, false, false // the step is the joiner's
	case r.Type == typeExit && h != nil && h.Run != nil && h.Run.Started.Equal(e.Command.Started):
		h.Run.command, h.Run.Ended = *e.Command, true
	}
	if r.Type == typeExpire {
		s.UndoSince = e.Since
	} else if e.Undo != nil && s.UndoSince == 0 {
		s.UndoSince = r.Seq
	}
}

// names lists the user's workspaces, leaving out those that checks run in.
func (s *state) names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Heads)), isInternal)
}

func isInternal(name string) bool { return name != "" && name[0] == '.' }

// with returns a copy of h, which may be nil, that has the given stack and no run.
func (h *head) with(stack overlay.Stack) *head {
	next := head{}
	if h != nil {
		next = *h
	}
	next.Stack, next.Run, next.Updated = stack, nil, time.Now().UTC()
	return &next
}

func (h *head) stack() overlay.Stack {
	if h == nil {
		return nil
	}
	return h.Stack
}
