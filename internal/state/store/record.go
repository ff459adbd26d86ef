package store

import (
	"encoding/json"
	"slices"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// The types of record, as they are stored.
const (
	typeRun     = "run"
	typeJoin    = "join"
	typeExit    = "exit"
	typeSeen    = "seen"
	typeStep    = "step"
	typeNet     = "net"
	typeApprove = "approve"
	typeSecret  = "secret"
	typeKill    = "kill"
	typeRefuse  = "refuse"
	typeDiscard = "discard"
	typeRewind  = "rewind"
	typeUndo    = "undo"
	typeFork    = "fork"
	typePull    = "pull"
	typePush    = "push"
	typeSet     = "set"
	typeTrust   = "trust"
	typeRepair  = "repair"
	typeExpire  = "expire"

	// These are only ever the note of a transaction.
	typeApply  = "apply"
	typeGate   = "gate"
	typeExport = "export"
)

var recordTypes = []string{
	typeRun, typeJoin, typeExit, typeSeen, typeStep, typeNet, typeApprove, typeKill, typeRefuse,
	typeDiscard, typeRewind, typeUndo, typeFork, typePull, typePush,
	typeSet, typeTrust, typeRepair, typeExpire, typeSecret,
}

// record is how every event is stored. One that changes a workspace holds its whole new head.
type record struct {
	Type      string `json:"op,omitempty"` // stored only in a transaction's note
	Workspace string `json:"workspace,omitempty"`
	Head      *Head  `json:"head,omitempty"`
	Closed    bool   `json:"closed,omitempty"`

	Step    *stepData `json:"step,omitempty"`
	Command *Command  `json:"command,omitempty"`
	Quiet   bool      `json:"quiet,omitempty"`
	Start   int64     `json:"start,omitempty"`
	Net     *Request  `json:"net,omitempty"`

	Undo    *undoData `json:"undo,omitempty"`    // how to take this back
	Settles []int64   `json:"settles,omitempty"` // the records whose undo data this used or dropped
	Since   int64     `json:"since,omitempty"`   // no undo data is older

	Changed  int        `json:"changed,omitempty"`
	Paths    []text.Raw `json:"paths,omitempty"`     // the first few of them
	PathList string     `json:"path_list,omitempty"` // the file that names them all, if there are more
	// Hash is an apply's digest, a look's manifest, a trusted file's hash, or an undo's own transaction.
	Hash   string `json:"hash,omitempty"`
	Detail string `json:"detail,omitempty"`

	allPaths []string // absolute, until they are stored
	creates  bool     // the workspace must not exist yet
}

// stepData is a checkpoint. Its stack is in the record's head.
type stepData struct {
	Command
	Parent int64         `json:"parent,omitempty"` // the record of the step before
	Layer  overlay.Layer `json:"layer,omitzero"`   // its own changes
}

// undoData is what an apply, discard or rewind replaced.
type undoData struct {
	Was      *Head  `json:"was,omitempty"`
	Tx       string `json:"tx,omitempty"` // its directory holds the displaced files and the manifest
	Manifest string `json:"manifest,omitempty"`
	Bytes    int64  `json:"bytes"`
}

// decode returns the event in a journal entry, if it has one. tx follows the transactions.
func decode(entry journal.Record, tx *rollback.Pending) (r record, found bool, _ error) {
	data, err := tx.Observe(entry)
	if slices.Contains(recordTypes, entry.Type) {
		data = entry.Data
		r.Type = entry.Type
	}
	if err != nil || data == nil {
		return r, false, err
	}
	err = json.Unmarshal(data, &r)
	return r, err == nil, err
}

// WarmUp does the work that the first encoding of a run's record would, which is a millisecond's.
func WarmUp() {
	_, _ = json.Marshal(record{Head: &Head{Run: &Run{}}})
}
