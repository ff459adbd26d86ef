package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/rollback"
)

// Comment is a review comment of the user's, as it was written. Package talk finds its line in later versions.
type Comment struct {
	// ID is the number of the comment's record. A record that holds only an ID deletes that comment.
	ID     int64    `json:"id"`
	Path   text.Raw `json:"path,omitempty"` // relative to the project, or absolute if it is outside
	Text   text.Raw `json:"text,omitempty"`
	Anchor Anchor   `json:"anchor,omitzero"`

	Time   time.Time `json:"-"`
	IsTold bool      `json:"-"`
}

// Anchor describes a place in a file well enough to find the place again after edits.
type Anchor struct {
	Line   int      `json:"line,omitempty"`   // from 1; 0 stands for the whole file
	Quote  text.Raw `json:"quote,omitempty"`  // the start of that line
	First  int      `json:"first,omitempty"`  // how many lines come before those of Hashes
	Hashes []byte   `json:"hashes,omitempty"` // a short hash of each nearby line
}

func (c *Comment) describe() string {
	if c.Text == "" {
		return fmt.Sprint("deleted comment ", c.ID)
	}
	return fmt.Sprintf("%s:%d: %s", text.Path(string(c.Path)), c.Anchor.Line, text.Line(string(c.Text)))
}

// commented records that the user wrote or deleted a comment. See Store.RecordComment.
type commented struct {
	workspace string
	comment   Comment
}

func (e commented) encode(number int64) record {
	e.comment.ID = cmp.Or(e.comment.ID, number)
	return record{Type: typeComment, Workspace: e.workspace, Comment: &e.comment}
}

// RecordComment durably stores a new comment, which has no ID yet. Given only an ID, it deletes that comment.
func (s *Store) RecordComment(ctx context.Context, workspace string, c Comment) error {
	return s.Update(ctx, func(l *Ledger) error { return l.commit(commented{workspace, c}) })
}

// Told records what a workspace's agent was told. The audit log does not show it.
type Told struct {
	Workspace string   `json:"-"`
	UpTo      int64    `json:"up_to"`              // Talk.UpTo; the agent knows of all Reversals up to that record
	Comments  []int64  `json:"comments,omitempty"` // the IDs of the comments that were told
	HasMore   bool     `json:"more,omitempty"`     // other comments did not fit
	Facts     []string `json:"facts,omitempty"`    // keys for what is still so, such as a conflict
	Key       string   `json:"key,omitempty"`      // stands for the notice's text
	// IsVoid means that the earlier notice with that Key has not reached the model, so all of it is news again.
	IsVoid bool `json:"void,omitempty"`
}

func (e Told) encode(int64) record { return record{Type: typeTold, Workspace: e.Workspace, Told: &e} }

// LockTelling calls do while no other command is telling an agent anything.
func (s *Store) LockTelling(ctx context.Context, do func() error) error {
	return s.holding(ctx, exclusiveLock("tell-lock", "the right to tell an agent"), do)
}

// UpToDate reports whether a workspace is known to have no untold comment or Reversal, without a scan of the journal.
// If so, facts are those of the latest Told.
func (s *State) UpToDate(workspace string) (facts []string, isUpToDate bool) {
	facts, isUpToDate = s.folded.UpToDate[workspace]
	return facts, isUpToDate
}

func (s *summary) noteTalk(entry journal.Record, r record) {
	isNews := r.Comment != nil || r.Closed || r.reversal() != "" || r.From != ""
	if isNews || r.Told != nil {
		delete(s.UpToDate, r.Workspace)
	}
	if r.Type == typeRename {
		delete(s.UpToDate, r.From)
	}
	if r.Told != nil && !r.Told.HasMore && r.Told.UpTo == entry.Seq-1 && s.Heads[r.Workspace] != nil {
		if s.UpToDate == nil {
			s.UpToDate = map[string][]string{}
		}
		s.UpToDate[r.Workspace] = r.Told.Facts
	}
}

// Reversal is something that the user did to take back work in a workspace.
type Reversal struct {
	Verb string // "rewind", "discard", "revert" or "undo"
	Of   string // for an undo: the verb of what was undone, which may be "apply" too
	// Was and Became are the workspace before and after, or for an undo before and after what was undone. Either may
	// be nil.
	Was, Became *Head
	Step        *Step // set instead for a revert, and for its undo

	number int64
}

// reversal returns the verb of the Reversal that a record is, or "".
func (r record) reversal() string {
	switch {
	case r.Step != nil && r.Step.IsOwn("revert"):
		return "revert"
	case r.Type == typeRewind, r.Type == typeDiscard, r.Type == typeUndo:
		return r.Type
	}
	return ""
}

// Talk is what stands between the user and a workspace's agent.
type Talk struct {
	Comments  []Comment  // oldest first
	Reversals []Reversal // those that the agent has not been told of, oldest first
	Facts     []string   // of the latest Told
	UpTo      int64      // the last record that was read

	hasAgent bool              // an agent has worked here, so there is someone to tell of a Reversal
	notices  map[string]notice // by Told.Key
}

// notice is what a Told has changed in a Talk.
type notice struct {
	comments    []int64
	reversals   []Reversal
	factsBefore []string
}

// Talk works out a workspace's Talk from the journal.
//
// Comments follow a rename, and a fork gets copies. Discarding the whole workspace ends them all. Applying it ends only
// those that were told, since the others are still about lines that exist. An undo brings back what was ended.
func (s *Store) Talk(ctx context.Context, workspace string) (talk Talk, _ error) {
	replay := talkReplay{talks: map[string]*Talk{}, undoable: map[int64]undoable{}}
	err := s.Read(ctx, func(r *Reader) error {
		if r.log == nil {
			return nil
		}
		err := r.log.Scan(0, replay.read, typeComment, typeTold, typeRun, typeStep, typeFork, typeRename,
			typeRewind, typeDiscard, typeUndo, rollback.TypeCommit)
		talk = *replay.of(workspace)
		talk.UpTo = r.next() - 1
		return err
	})
	return talk, err
}

type talkReplay struct {
	talks    map[string]*Talk
	undoable map[int64]undoable // by the number of the operation's record
}

// undoable is what an undo needs to know about the operation that it takes back.
type undoable struct {
	Reversal
	ended    []Comment
	hadAgent bool
}

func (p talkReplay) of(workspace string) *Talk {
	if p.talks[workspace] == nil {
		p.talks[workspace] = &Talk{}
	}
	return p.talks[workspace]
}

func (p talkReplay) read(entry journal.Record) error {
	if entry.Type == typeStep && !bytes.Contains(entry.Data, []byte(`"revert"`)) {
		return nil // most records are other steps, and decoding is slow
	}
	r, found, err := decode(entry, &rollback.Pending{})
	if !found {
		return err
	}
	t := p.of(r.Workspace)
	switch {
	case r.Comment != nil:
		t.Comments = slices.DeleteFunc(t.Comments, func(c Comment) bool { return c.ID == r.Comment.ID })
		if r.Comment.Text != "" {
			r.Comment.Time = entry.Time
			t.Comments = append(t.Comments, *r.Comment)
		}
	case r.Told != nil && r.Told.IsVoid:
		t.noteVoid(r.Told.Key)
	case r.Told != nil:
		t.noteTold(*r.Told)
	case r.Type == typeRun:
		isNew := r.Head.Since == entry.Seq
		t.hasAgent = r.Head.Run.Agent.Name != "" || t.hasAgent && !isNew
	case r.Type == typeFork:
		from := p.of(r.From)
		*t = Talk{Comments: slices.Clone(from.Comments), hasAgent: from.hasAgent}
	case r.Type == typeRename:
		*t = *p.of(r.From)
		delete(p.talks, r.From)
	case r.Type == typeUndo:
		t.noteUndo(entry.Seq, p.undoable[r.Settles[0]])
	case r.Type == typeApply || r.reversal() != "":
		p.undoable[entry.Seq] = t.noteOperation(entry.Seq, r)
	}
	return nil
}

func (t *Talk) noteTold(told Told) {
	t.hasAgent = true
	isTold := func(r Reversal) bool { return r.number <= told.UpTo }
	isUntold := func(r Reversal) bool { return !isTold(r) }
	if t.notices == nil {
		t.notices = map[string]notice{}
	}
	t.notices[told.Key] = notice{told.Comments, slices.DeleteFunc(slices.Clone(t.Reversals), isUntold), t.Facts}
	t.Facts = told.Facts
	t.Reversals = slices.DeleteFunc(t.Reversals, isTold)
	for i, c := range t.Comments {
		t.Comments[i].IsTold = c.IsTold || slices.Contains(told.Comments, c.ID)
	}
}

func (t *Talk) noteVoid(key string) {
	n, isKnown := t.notices[key]
	if !isKnown {
		return
	}
	delete(t.notices, key)
	t.Facts = n.factsBefore
	t.Reversals = slices.Concat(n.reversals, t.Reversals)
	for i, c := range t.Comments {
		t.Comments[i].IsTold = c.IsTold && !slices.Contains(n.comments, c.ID)
	}
}

func (t *Talk) noteOperation(number int64, r record) undoable {
	op := undoable{hadAgent: t.hasAgent}
	op.Reversal = Reversal{Verb: cmp.Or(r.reversal(), r.Type), Became: r.Head, number: number}
	if r.Undo != nil {
		op.Was = r.Undo.Was
	}
	if r.Step != nil {
		op.Step = &Step{Command: r.Step.Command, Head: r.Head, Layer: r.Step.Layer}
	}
	if t.hasAgent && r.Type != typeApply {
		t.Reversals = append(t.Reversals, op.Reversal)
	}
	if r.Closed {
		op.ended = slices.Clone(t.Comments)
		t.Comments = slices.DeleteFunc(t.Comments, func(c Comment) bool { return c.IsTold || r.Type != typeApply })
		op.ended = slices.DeleteFunc(op.ended, t.has)
	}
	return op
}

func (t *Talk) has(c Comment) bool {
	return slices.ContainsFunc(t.Comments, func(own Comment) bool { return own.ID == c.ID })
}

func (t *Talk) noteUndo(number int64, op undoable) {
	t.Comments = slices.Concat(slices.DeleteFunc(op.ended, t.has), t.Comments)
	slices.SortFunc(t.Comments, func(a, b Comment) int { return cmp.Compare(a.ID, b.ID) })
	t.hasAgent = t.hasAgent || op.hadAgent
	untold := slices.IndexFunc(t.Reversals, func(r Reversal) bool { return r.number == op.number })
	if untold >= 0 { // to the agent, neither has happened
		t.Reversals = slices.Delete(t.Reversals, untold, untold+1)
	} else if t.hasAgent && op.Verb != "" {
		t.Reversals = append(t.Reversals, Reversal{"undo", op.Verb, op.Was, op.Became, op.Step, number})
	}
}
