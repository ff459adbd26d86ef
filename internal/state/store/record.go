package store

import (
	"encoding/json"
	"slices"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// These are the types of record, as they are stored.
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
	typeRename  = "rename"
	typePull    = "pull"
	typePush    = "push"
	typeSet     = "set"
	typeTrust   = "trust"
	typeRepair  = "repair"
	typeExpire  = "expire"
	typeComment = "comment"
	typeTold    = "told"

	// These are stored only inside a transaction's commit record.
	typeApply  = "apply"
	typeGate   = "gate"
	typeExport = "export"
)

var recordTypes = []string{
	typeRun, typeJoin, typeExit, typeSeen, typeStep, typeNet, typeApprove, typeKill, typeRefuse,
	typeDiscard, typeRewind, typeUndo, typeFork, typeRename, typePull, typePush,
	typeSet, typeTrust, typeRepair, typeExpire, typeSecret, typeComment, typeTold,
}

// record is the stored form of every event. A record that changes a workspace holds the workspace's whole new head.
type record struct {
	Type      string `json:"op,omitempty"` // stored only in a transaction's note
	Workspace string `json:"workspace,omitempty"`
	Head      *Head  `json:"head,omitempty"`
	Closed    bool   `json:"closed,omitempty"`
	From      string `json:"from,omitempty"` // the workspace's old name, or the one that it is a fork of

	Step    *stepData `json:"step,omitempty"`
	Command *Command  `json:"command,omitempty"`
	Quiet   bool      `json:"quiet,omitempty"`
	Start   int64     `json:"start,omitempty"`
	Net     *Request  `json:"net,omitempty"`
	Comment *Comment  `json:"comment,omitempty"`
	Told    *Told     `json:"told,omitempty"`

	Undo    *undoData `json:"undo,omitempty"`    // how to take the event back
	Settles []int64   `json:"settles,omitempty"` // the records whose undo data was used or dropped
	Since   int64     `json:"since,omitempty"`   // for typeExpire: no undo data is older

	Changed  int        `json:"changed,omitempty"`   // the number of paths, or of expired operations
	Paths    []text.Raw `json:"paths,omitempty"`     // the first few paths
	PathList string     `json:"path_list,omitempty"` // the file that names them all, if there are more
	// Hash is an apply's digest, the manifest of a Seen, a trusted file's hash, or the ID of an undo's own transaction.
	Hash   string `json:"hash,omitempty"`
	Detail string `json:"detail,omitempty"`

	allPaths []string // absolute, until they are stored
	creates  bool     // the workspace must not exist yet
}

// stepData is the stored form of a step. The step's stack is in the record's head.
type stepData struct {
	Command
	Parent int64         `json:"parent,omitempty"` // the record of the step before
	Layer  overlay.Layer `json:"layer,omitzero"`   // the step's own changes
}

// undoData is what an apply, discard or rewind replaced.
type undoData struct {
	Was      *Head  `json:"was,omitempty"`
	Tx       string `json:"tx,omitempty"` // the transaction whose directory holds the displaced files
	Manifest string `json:"manifest,omitempty"`
	Bytes    int64  `json:"bytes"`
}

// decode returns the event in a journal record, if the record holds one. It also passes the record to tx.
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

// WarmUp makes encoding/json prepare for the types in a run's record. That takes a millisecond, which a caller can
// spend while it waits for something else.
func WarmUp() {
	_, _ = json.Marshal(record{Head: &Head{Run: &Run{}}})
}
