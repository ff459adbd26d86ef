package store

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/journal"
	"github.com/ws/ws/rollback"
)

// State is what the journal's records add up to: the head and the network requests of each workspace. The zero State is
// that of a project without a journal.
type State struct {
	folded summary
	latest time.Time
	// isShared means that the cache, and so any other goroutine, may be reading the maps in folded.
	isShared bool
}

// summary is the part of State that a summary record stores. It holds nothing that grows with history: steps and undo
// data are found by scanning from the record numbers kept here.
type summary struct {
	Heads     map[string]*Head     `json:"workspaces"`
	Network   map[string][]Request `json:"network,omitempty"` // by workspace
	Tx        rollback.Pending     `json:"tx,omitzero"`
	UndoSince int64                `json:"undo_since,omitempty"`
	// UpToDate has the Told.Facts of each workspace whose agent has been told of all its records. It is only a cache.
	UpToDate map[string][]string `json:"up_to_date,omitempty"`
}

// Head returns a copy of a workspace's head; nil if there is no such workspace.
func (s *State) Head(workspace string) *Head { return s.folded.Heads[workspace].clone() }

// Names returns the sorted names of the user's workspaces, without the internal ones.
func (s *State) Names() []string { return slices.DeleteFunc(s.allNames(), IsInternal) }

func (s *State) allNames() []string { return slices.Sorted(maps.Keys(s.folded.Heads)) }

// Latest returns the time of the last record.
func (s *State) Latest() time.Time { return s.latest }

func (s *State) observe(entry journal.Record) error {
	s.unshare()
	s.latest = entry.Time
	if entry.Type == journal.TypeSummary {
		s.folded = summary{}
		return json.Unmarshal(entry.Data, &s.folded)
	}
	r, found, err := decode(entry, &s.folded.Tx)
	if found {
		s.folded.fold(entry, r)
	}
	return err
}

func (s *summary) fold(entry journal.Record, r record) {
	if s.Heads == nil {
		s.Heads = map[string]*Head{}
	}
	s.noteTalk(entry, r)
	now := s.Heads[r.Workspace]
	switch {
	case (r.Closed || r.Head != nil && r.Head.Run == nil) && now.HasRun() &&
		now.Run.HasListing() && now.Run.Phase != Drained:
		s.Heads[r.Workspace] = now.withRunKept(r.Head, entry)
	case r.Closed:
		delete(s.Heads, r.Workspace)
		delete(s.Network, r.Workspace)
	case r.Head != nil:
		s.Heads[r.Workspace] = r.Head
	case r.Net != nil:
		s.noteRequest(r.Workspace, *r.Net, entry.Time)
	case r.Command != nil && now.HasRun():
		s.Heads[r.Workspace] = now.clone()
		s.Heads[r.Workspace].Run.noteCommand(r)
	}
	if r.Type == typeRename {
		delete(s.Heads, r.From)
		if requests, found := s.Network[r.From]; found {
			s.Network[r.Workspace] = requests
			delete(s.Network, r.From)
		}
	}
	if r.Type == typeExpire {
		s.UndoSince = r.Since
	} else if r.Undo != nil && s.UndoSince == 0 {
		s.UndoSince = entry.Seq
	}
}

// noteCommand updates the run's Command, which its step will be named after, for a join or an exit.
func (run *Run) noteCommand(r record) {
	if r.Start != 0 {
		run.Command = *r.Command
		run.Start = r.Start
		run.Ended = false
		run.Quiet = r.Quiet
	}
	if r.Type == typeJoin && run.Quiet && !r.Quiet {
		run.Command = *r.Command // the step is the joiner's
		run.Quiet = false
		run.Ended = false
	}
	if r.Type == typeExit && run.Started.Equal(r.Command.Started) {
		run.Command = *r.Command
		run.Ended = true
	}
}

// withRunKept returns the head for a workspace that a record changes to next while its task keeps running, as under
// --live. The result keeps h's run, in the phase Behind. If next is nil, the workspace starts anew.
func (h *Head) withRunKept(next *Head, entry journal.Record) *Head {
	if next == nil {
		next = &Head{Since: entry.Seq, Updated: entry.Time, Base: h.Base}
	}
	run := *h.Run
	run.Shown = h.Shown()
	run.Phase = Behind
	next.Run = &run
	next.Boot = h.Boot
	next.Cow = h.Cow
	next.Copies = h.Copies
	next.Images = h.Images
	next.Strictest = h.Strictest
	return next
}
