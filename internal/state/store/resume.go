package store

import (
	"maps"
	"slices"

	"github.com/ws/ws/journal"
)

// known is the state as this process last read it. A command opens the journal several
// times, and a server thousands of times, and mostly nobody else has written to it in between.
type known struct {
	state State
	mark  journal.Mark
}

// open gives a reader its log, and its state.
func (r *Reader) open(write bool) (err error) {
	s := r.store
	if last := s.known.Load(); last != nil {
		r.State = last.state.clone()
		r.log, err = journal.Resume(s.fs, s.journalDir(), last.mark, write, r.observe)
		if err == nil {
			return nil
		}
	}
	r.State = State{}
	if write {
		r.log, err = journal.Open(s.fs, s.journalDir(), r.observe)
	} else {
		r.log, err = journal.OpenReadOnly(s.fs, s.journalDir(), r.observe)
	}
	return err
}

func (r *Reader) close() {
	if r.folded.Tx.ID == "" {
		r.store.known.Store(&known{r.State.clone(), r.log.Mark()})
	}
	r.log.Close()
}

func (s State) clone() State {
	s.folded.Heads = maps.Clone(s.folded.Heads)
	for name, h := range s.folded.Heads {
		s.folded.Heads[name] = h.clone()
	}
	s.folded.Network = maps.Clone(s.folded.Network)
	for name, list := range s.folded.Network {
		s.folded.Network[name] = slices.Clone(list)
	}
	return s
}
