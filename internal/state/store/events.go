package store

import (
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// Event is something that happens to a project's state. The types in this file are all
// that there are. A new one also needs:
//   - in record.go, a constant and its place in recordTypes
//   - a case in the fold, in state.go, if it changes more than a head
//   - its wording in audit.go
//   - a new format if it changes the state, since an older ws skips a type that it doesn't know
type Event interface {
	// encode returns the event as it is stored. number is that of its record.
	encode(number int64) record
}

// about returns a record that gives a workspace a head, or with nil closes it.
func headRecord(kind, workspace string, h *Head, number int64) record {
	h = h.clone()
	if h != nil && h.Since == 0 {
		h.Since = number
	}
	return record{Type: kind, Workspace: workspace, Head: h, Closed: h == nil}
}

// RunStarted is a sandbox that was set up.
type RunStarted struct {
	Workspace string
	Head      *Head  // with its Run
	Policy    string // in words
}

func (e RunStarted) encode(number int64) record {
	r := headRecord(typeRun, e.Workspace, e.Head, number)
	r.Detail = e.Policy
	r.creates = e.Head.Since == 0
	return r
}

// Joined is another command in that sandbox.
type Joined struct {
	Workspace string
	Command   Command
	Quiet     bool
	Policy    string // what it adds to the run's, in words
	// Start, if set, means that the sandbox was warm and had no command.
	// The run counts from then, and is this command's.
	Start int64
}

func (e Joined) encode(int64) record {
	return record{
		Type:      typeJoin,
		Workspace: e.Workspace,
		Command:   &e.Command,
		Quiet:     e.Quiet,
		Detail:    e.Policy,
		Start:     e.Start,
	}
}

// Exited is a command that ended, and whose end no step records.
type Exited struct {
	Workspace string
	Command   Command
}

func (e Exited) encode(int64) record {
	return record{Type: typeExit, Workspace: e.Workspace, Command: &e.Command}
}

// Seen is a look at a running task that found new changes.
type Seen struct {
	Workspace string
	Manifest  string // the hash of that of their bases
	Entries   []overlay.Entry
}

func (e Seen) encode(int64) record {
	r := record{Type: typeSeen, Workspace: e.Workspace, Hash: e.Manifest, Changed: len(e.Entries)}
	// The step will name them all.
	for _, entry := range e.Entries[:min(len(e.Entries), pathsInRecord)] {
		r.allPaths = append(r.allPaths, entry.Path)
	}
	return r
}

// Stepped is a checkpoint: a run, sync or undo that was sealed.
type Stepped struct {
	Workspace string
	Head      *Head // with the step's stack, and still numbered as before it
	Command   Command
	Layer     overlay.Layer   // zero if it changed nothing
	Entries   []overlay.Entry // the layer's
}

func (e Stepped) encode(number int64) record {
	r := headRecord(typeStep, e.Workspace, e.Head, number)
	r.Step = &stepData{Command: e.Command, Parent: r.Head.Tip, Layer: e.Layer}
	r.Head.Tip = number
	r.Head.Step++
	r.Head.Exit = e.Command.ExitCode
	for i := range e.Entries {
		entry := &e.Entries[i]
		if !entry.Unchanged() && !entry.After.Mode.IsDir() {
			r.allPaths = append(r.allPaths, entry.Path)
		}
	}
	r.Head.Ending = r.Head.Ending.after(r.Head.Step, e.Command, len(r.allPaths) > 0)
	return r
}

// Decided is the proxy's answer about a host.
type Decided struct {
	Workspace string
	Request   Request
}

func (e Decided) encode(int64) record {
	return record{Type: typeNet, Workspace: e.Workspace, Net: &e.Request}
}

// ruled is the user's grant or denial of a host. See Ledger.Rule.
type ruled Decided

func (e ruled) encode(int64) record {
	return record{Type: typeApprove, Workspace: e.Workspace, Net: &e.Request}
}

// SecretUsed is a request into which the broker put a credential.
type SecretUsed struct{ Workspace, Request string }

func (e SecretUsed) encode(int64) record {
	return record{Type: typeSecret, Workspace: e.Workspace, Detail: e.Request}
}

// Killed is a task that the user stopped.
type Killed struct{ Workspace string }

func (e Killed) encode(int64) record { return record{Type: typeKill, Workspace: e.Workspace} }

// Refused is an apply or a commit that was stopped.
type Refused struct{ Workspace, Why string }

func (e Refused) encode(int64) record {
	return record{Type: typeRefuse, Workspace: e.Workspace, Detail: e.Why}
}

// Discarded is pending work that was dropped.
type Discarded struct {
	Workspace string
	Rest      *Head       // nil if nothing is left
	Was       *Head       // nil if it can't be undone
	Purged    []Operation // which can no longer be
}

func (e Discarded) encode(number int64) record {
	r := headRecord(typeDiscard, e.Workspace, e.Rest, number)
	if e.Was != nil {
		r.Undo = &undoData{Was: e.Was}
	}
	for _, op := range e.Purged {
		r.Settles = append(r.Settles, op.Number)
	}
	return r
}

// Rewound is a workspace that went back to an earlier step.
type Rewound struct {
	Workspace string
	To, Was   *Head
}

func (e Rewound) encode(number int64) record {
	r := headRecord(typeRewind, e.Workspace, e.To, number)
	r.Undo = &undoData{Was: e.Was}
	return r
}

// Forked is a workspace that began as a copy of another.
type Forked struct {
	Workspace, From string
	Head            *Head
}

func (e Forked) encode(number int64) record {
	r := headRecord(typeFork, e.Workspace, e.Head, number)
	r.Detail = "from " + e.From
	return r
}

// Pulled is a workspace that was made of an artifact.
type Pulled struct {
	Workspace string
	Head      *Head // with its Origin
}

func (e Pulled) encode(number int64) record {
	r := headRecord(typePull, e.Workspace, e.Head, number)
	r.Detail = "from " + text.Path(string(e.Head.Origin.From)) + ", " + e.Head.Origin.Digest
	return r
}

// Pushed is a workspace, or a snapshot of its view, that has left the machine.
type Pushed struct {
	Workspace, To, Digest string
	WithSecrets           bool
}

func (e Pushed) encode(int64) record {
	r := record{Type: typePush, Workspace: e.Workspace, Detail: "to " + text.Path(e.To) + ", " + e.Digest}
	if e.WithSecrets {
		r.Detail += "; allowed: secret"
	}
	return r
}

// Set is a change to a workspace that is no part of its story, and can't be undone.
type Set struct {
	Workspace string
	Head      *Head // nil closes it
}

func (e Set) encode(number int64) record { return headRecord(typeSet, e.Workspace, e.Head, number) }

// Undone is an operation that was taken back. If that changed files, it goes through Transact.
type Undone struct {
	Of        Operation
	Workspace string // where its changes are now, with Head; "" for a gate's fixes
	Head      *Head
	Fresh     bool // that is a new workspace
	Paths     []string
	// Overriding means that it may have displaced the only copy of a later edit.
	Overriding bool
}

// overriding ends the detail of such an undo.
const overriding = ", over any later edits"

func (e Undone) encode(int64) record {
	r := record{Type: typeUndo, Workspace: e.Workspace, Head: e.Head, Detail: string(e.Of.Kind), allPaths: e.Paths}
	r.Settles = []int64{e.Of.Number}
	r.creates = e.Fresh
	if e.Overriding {
		r.Detail += overriding
	}
	return r
}

// Applied is pending work that became real. It goes through Transact.
type Applied struct {
	Workspace string
	Rest, Was *Head // Rest is nil if nothing is left
	Digest    string
	Overrides string // the findings and checks that the user waived, in words
	Paths     []string
}

func (e Applied) encode(number int64) record {
	r := headRecord(typeApply, e.Workspace, e.Rest, number)
	r.Undo = &undoData{Was: e.Was}
	r.Hash = e.Digest
	r.Detail = e.Overrides
	r.allPaths = e.Paths
	return r
}

// Fixed is the edits of a gate's fixers. It goes through Transact.
type Fixed struct{ Paths []string }

func (e Fixed) encode(int64) record {
	return record{Type: typeGate, Undo: &undoData{}, allPaths: e.Paths}
}

// Exported is a workspace's objects, added to the repository. It goes through Transact.
type Exported struct{ Workspace, Branch string }

func (e Exported) encode(int64) record {
	return record{Type: typeExport, Workspace: e.Workspace, Detail: "to branch " + e.Branch}
}

// trusted is the user's word on a .ws.toml. See Store.Trust.
type trusted struct{ hash string }

func (e trusted) encode(int64) record { return record{Type: typeTrust, Hash: e.hash} }

// repaired is a journal that was cut, with whole records after the cut.
type repaired struct{ why, saved string }

func (e repaired) encode(int64) record {
	return record{Type: typeRepair, Detail: e.why + "; the rest is in " + e.saved}
}

// expired is undo data that was dropped.
type expired struct {
	count      int
	oldestKept int64 // 0 if none is
}

func (e expired) encode(int64) record {
	return record{Type: typeExpire, Since: e.oldestKept, Changed: e.count}
}
