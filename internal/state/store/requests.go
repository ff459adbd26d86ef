package store

import (
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/overlay"
)

// Request is a host that a task asked for, or that the user has ruled on.
type Request struct {
	Host    string    `json:"host"`
	Verdict Verdict   `json:"verdict"`
	Reason  string    `json:"reason,omitempty"`
	Until   time.Time `json:"until,omitzero"` // when a grant ends
	At      time.Time `json:"at,omitzero"`    // when the user ruled
}

// Verdict is the proxy's word on a host, or the user's.
type Verdict string

const (
	HostAllowed Verdict = "allowed"
	HostRefused Verdict = "refused"
	HostGranted Verdict = "granted"
	HostDenied  Verdict = "denied"
)

// Lapsed reports whether r is a grant that had ended by the given time.
func (r Request) Lapsed(now time.Time) bool { return r.Verdict == HostGranted && !r.Until.After(now) }

// maxRequests bounds what a task, which picks the names, can make ws store.
const maxRequests = 50

// Requests returns what a workspace's tasks were refused and the user's rulings, oldest first.
func (s *State) Requests(workspace string) []Request {
	return slices.Clone(s.folded.Network[workspace])
}

// noteRequest keeps the list in the order of events, since the latest ruling on a host decides.
func (s *summary) noteRequest(workspace string, r Request, now time.Time) {
	list := s.Network[workspace]
	denied := slices.ContainsFunc(list, func(old Request) bool {
		return old.Verdict == HostDenied && egress.Covers(old.Host, r.Host)
	})
	if r.Verdict == HostAllowed || r.Verdict == HostRefused && (denied || len(list) >= maxRequests) {
		return
	}
	list = slices.DeleteFunc(list, func(old Request) bool { return old.Lapsed(now) || r.replaces(old) })
	if s.Network == nil {
		s.Network = map[string][]Request{}
	}
	s.Network[workspace] = append(list, r)
}

func (r Request) replaces(old Request) bool {
	if r.Verdict == HostRefused {
		return old.Verdict == HostRefused && old.Host == r.Host
	}
	if r.Verdict == HostGranted && old.Verdict == HostDenied {
		return false // it holds again when the grant ends
	}
	return egress.Covers(r.Host, old.Host)
}

// Rule records a grant or a denial.
func (l *Ledger) Rule(workspace string, r Request) error {
	// First, so that no proxy can miss the record: it reads the journal once we let go of it.
	if err := fsx.WriteFile(l.store.fs, l.store.dir+"/rulings", []byte(overlay.NewID()), false); err != nil {
		return err
	}
	return l.Record(ruled{workspace, r})
}

// RulingsStamp changes with every grant and denial. A proxy that takes it before it
// reads the state need not read that again until it differs.
func (s *Store) RulingsStamp() string {
	stamp, _ := fsx.ReadFile(s.fs, s.dir+"/rulings") // there is none before the first ruling
	return string(stamp)
}
