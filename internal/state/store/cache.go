package store

import (
	"maps"

	"github.com/ws/ws/journal"
)

// cachedState is the state as this process last read it. A command opens the journal several times, and a server
// thousands of times, and usually no other process has written to the journal in between.
type cachedState struct {
	state State
	mark  journal.Mark
}

// open opens the journal and loads the state, from the cache if the journal has not changed.
func (r *Reader) open(write bool) (err error) {
	s := r.store
	if last := s.cached.Load(); last != nil {
		r.State = last.state
		r.log, err = journal.Resume(s.fs, s.JournalDir(), last.mark, write, r.observe)
		if err == nil {
			return nil
		}
	}
	r.State = State{}
	r.log, err = journal.Open(s.fs, s.JournalDir(), write, r.observe)
	return err
}

func (r *Reader) close() {
	if r.folded.Tx.ID == "" {
		r.isShared = true
		r.store.cached.Store(&cachedState{r.State, r.log.Mark()})
	}
	r.log.Close()
}

// unshare gives the state maps of its own, before a record changes them. The heads and lists in the maps stay shared
// with the cache, so that a call costs little however many workspaces there are. A record must therefore replace a head
// or a list, and never edit one in place.
func (s *State) unshare() {
	if !s.isShared {
		return
	}
	s.folded.Heads = maps.Clone(s.folded.Heads)
	s.folded.Network = maps.Clone(s.folded.Network)
	s.folded.UpToDate = maps.Clone(s.folded.UpToDate)
	s.isShared = false
}

// Stamp is a value that changes whenever a record is added to the journal.
type Stamp struct {
	segment     string
	size, mtime int64
}

// Stamp returns the journal's present Stamp. It takes no lock, and costs much less than Current.
func (s *Store) Stamp() (stamp Stamp) {
	segments, _ := s.list(s.JournalDir()) // reading the journal will report any error
	for _, segment := range segments {
		stamp.segment = segment.Name
		stamp.size += segment.Size
		stamp.mtime = max(stamp.mtime, segment.Mtime)
	}
	return stamp
}
