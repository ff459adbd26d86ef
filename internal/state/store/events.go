package store

import (
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// Event is something that happens to a project's state. This file and talk.go declare all the types of event. A new
// type also needs:
//   - in record.go, a constant and its place in recordTypes
//   - a case in the fold, in state.go, if it changes more than a head
//   - its wording in audit.go
//   - a new format if it changes the state, since an older ws skips a type that it doesn't know
type Event interface {
	// encode returns the event as it is stored. number is the number that its record will have.
	encode(number int64) record
}

// headRecord returns a record that gives a workspace the head h, or that closes the workspace if h is nil.
func headRecord(kind, workspace string, h *Head, number int64) record {
	h = h.clone()
	if h != nil && h.Since == 0 {
		h.Since = number
	}
	return record{Type: kind, Workspace: workspace, Head: h, Closed: h == nil}
}

// RunStarted records that a sandbox was set up for a workspace.
type RunStarted struct {
	Workspace string
	Head      *Head  // the new head, with its Run
	Policy    string // the run's policy, in words
}

func (e RunStarted) encode(number int64) record {
	r := headRecord(typeRun, e.Workspace, e.Head, number)
	r.Detail = e.Policy
	r.creates = e.Head.Since == 0
	return r
}

// Joined records that another command was started in a running sandbox.
type Joined struct {
	Workspace string
	Command   Command
	Quiet     bool   // as in Run
	Policy    string // what the command adds to the run's policy, in words
	// Start is set if the sandbox was warm and had no command. It becomes the run's Start, and Command becomes the
	// run's command.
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

// Exited records the end of a command whose end is not recorded by a step.
type Exited struct {
	Workspace string
	Command   Command
}

func (e Exited) encode(int64) record {
	return record{Type: typeExit, Workspace: e.Workspace, Command: &e.Command}
}

// Seen records that a scan of a running task found new changes, and stored their bases.
type Seen struct {
	Workspace string
	Manifest  string // the hash of the manifest that holds the bases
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

// Stepped records a new step: a run, a checkpoint, a sync or an undo that was sealed.
type Stepped struct {
	Workspace string
	Head      *Head // it has the new stack, but still the number of the step before
	Command   Command
	Layer     overlay.Layer   // zero if the step changed nothing
	Entries   []overlay.Entry // the entries of Layer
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

// Reverted records a step that takes back an earlier step. Unlike other steps, it can be undone.
type Reverted struct {
	Stepped
	Was *Head // the head before
}

func (e Reverted) encode(number int64) record {
	r := e.Stepped.encode(number)
	r.Undo = &undoData{Was: e.Was}
	return r
}

// Decided records that the proxy allowed or refused a host.
type Decided struct {
	Workspace string
	Request   Request
}

func (e Decided) encode(int64) record {
	return record{Type: typeNet, Workspace: e.Workspace, Net: &e.Request}
}

// ruled records that the user granted or denied a host. See Ledger.Rule.
type ruled Decided

func (e ruled) encode(int64) record {
	return record{Type: typeApprove, Workspace: e.Workspace, Net: &e.Request}
}

// SecretUsed records that the broker put a credential into a request.
type SecretUsed struct{ Workspace, Request string }

func (e SecretUsed) encode(int64) record {
	return record{Type: typeSecret, Workspace: e.Workspace, Detail: e.Request}
}

// Killed records that the user stopped a task.
type Killed struct{ Workspace string }

func (e Killed) encode(int64) record { return record{Type: typeKill, Workspace: e.Workspace} }

// Refused records that an apply or a commit was stopped, and why.
type Refused struct{ Workspace, Why string }

func (e Refused) encode(int64) record {
	return record{Type: typeRefuse, Workspace: e.Workspace, Detail: e.Why}
}

// Discarded records that pending work was dropped.
type Discarded struct {
	Workspace string
	Rest      *Head       // the head that is left; nil if the workspace closes
	Was       *Head       // the head before; nil if the discard can't be undone
	Purged    []Operation // earlier operations that can't be undone after this one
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

// Rewound records that a workspace went back from the head Was to the earlier head To.
type Rewound struct {
	Workspace string
	To, Was   *Head
}

func (e Rewound) encode(number int64) record {
	r := headRecord(typeRewind, e.Workspace, e.To, number)
	r.Undo = &undoData{Was: e.Was}
	return r
}

// Forked records that a workspace was made as a copy of the workspace From.
type Forked struct {
	Workspace, From string
	Head            *Head
}

func (e Forked) encode(number int64) record {
	r := headRecord(typeFork, e.Workspace, e.Head, number)
	r.From = e.From
	r.Detail = "from " + e.From
	return r
}

// Renamed records that the workspace From has the name Workspace from now on.
type Renamed struct {
	Workspace, From string
	Head            *Head
}

func (e Renamed) encode(number int64) record {
	r := headRecord(typeRename, e.Workspace, e.Head, number)
	r.From = e.From
	r.Detail = "from " + e.From
	r.creates = true
	return r
}

// Pulled records that a workspace was made from an artifact.
type Pulled struct {
	Workspace string
	Head      *Head // with its Origin
}

func (e Pulled) encode(number int64) record {
	r := headRecord(typePull, e.Workspace, e.Head, number)
	r.Detail = "from " + text.Path(string(e.Head.Origin.From)) + ", " + e.Head.Origin.Digest
	return r
}

// Pushed records that a workspace, or a snapshot of its view, has left the machine.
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

// Set records a change of a head that is only bookkeeping, as when layers are merged. The audit log does not show it,
// and it can't be undone.
type Set struct {
	Workspace string
	Head      *Head // nil closes the workspace
}

func (e Set) encode(number int64) record { return headRecord(typeSet, e.Workspace, e.Head, number) }

// Undone records that an operation was taken back. If the undo changes real files, the event goes through Transact.
type Undone struct {
	Of        Operation
	Workspace string // the workspace that has the changes again; "" for a gate's fixes
	Head      *Head  // that workspace's new head
	Fresh     bool   // the workspace is new, and must not exist yet
	Paths     []string
	// Overriding means that the undo may have displaced the only copy of a later edit.
	Overriding bool
}

// overriding is how the detail of an Overriding undo's record ends.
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

// Applied records that pending work was applied to the real files. It goes through Transact.
type Applied struct {
	Workspace string
	Rest, Was *Head  // the heads after and before; Rest is nil if nothing is left
	Digest    string // of the changes that were applied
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

// Fixed records the edits that a gate's fixers made to real files. It goes through Transact.
type Fixed struct{ Paths []string }

func (e Fixed) encode(int64) record {
	return record{Type: typeGate, Undo: &undoData{}, allPaths: e.Paths}
}

// Exported records that a workspace's objects were added to the repository. It goes through Transact.
type Exported struct{ Workspace, Branch string }

func (e Exported) encode(int64) record {
	return record{Type: typeExport, Workspace: e.Workspace, Detail: "to branch " + e.Branch}
}

// trusted records that the user trusted a .ws.toml, or revoked the trust. See Store.Trust.
type trusted struct{ hash string }

func (e trusted) encode(int64) record { return record{Type: typeTrust, Hash: e.hash} }

// repaired records that the journal was cut, and that whole records were lost with the cut.
type repaired struct{ why, saved string }

func (e repaired) encode(int64) record {
	return record{Type: typeRepair, Detail: e.why + "; the rest is in " + e.saved}
}

// expired records that the undo data of the oldest operations was dropped.
type expired struct {
	count      int
	oldestKept int64 // the record of the oldest operation that is kept; 0 if none is
}

func (e expired) encode(int64) record {
	return record{Type: typeExpire, Since: e.oldestKept, Changed: e.count}
}
