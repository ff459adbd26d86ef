package store

import (
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/overlay"
)

// Request is a host that a task asked to reach, or that the user has granted or denied.
type Request struct {
	Host    string    `json:"host"`
	Verdict Verdict   `json:"verdict"`
	Reason  string    `json:"reason,omitempty"`
	Until   time.Time `json:"until,omitzero"` // when a grant ends
	At      time.Time `json:"at,omitzero"`    // when the user ruled
}

// Verdict is the decision about a host, by the proxy or by the user.
type Verdict string

const (
	HostAllowed Verdict = "allowed" // the proxy let a task through
	HostRefused Verdict = "refused" // the proxy turned a task away
	HostGranted Verdict = "granted" // the user allowed the host
	HostDenied  Verdict = "denied"  // the user forbade the host
)

// Lapsed reports whether r is a grant that had ended by the given time.
func (r Request) Lapsed(now time.Time) bool { return r.Verdict == HostGranted && !r.Until.After(now) }

// maxRequests is the length from which a workspace's list takes no more refusals. A task picks the host names, and must
// not be able to make the state grow without bound.
const maxRequests = 50

// Requests returns the hosts that a workspace's tasks were refused, and the user's grants and denials, oldest first.
func (s *State) Requests(workspace string) []Request {
	return slices.Clone(s.folded.Network[workspace])
}

// noteRequest adds a request to a workspace's list, and drops the entries that it replaces. The list stays in the order
// of events, since the latest ruling on a host decides.
func (s *summary) noteRequest(workspace string, r Request, now time.Time) {
	list := slices.Clone(s.Network[workspace])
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
		return false // the denial holds again when the grant ends
	}
	return egress.Covers(r.Host, old.Host)
}

// Rule records the user's grant or denial of a host.
func (l *Ledger) Rule(workspace string, r Request) error {
	// The stamp changes first, so that no proxy can miss the record. A proxy that sees the new stamp reads the journal,
	// and has to wait for our lock to do so.
	if err := fsx.WriteFile(l.store.fs, l.store.dir+"/rulings", []byte(overlay.NewID()), false); err != nil {
		return err
	}
	return l.Record(ruled{workspace, r})
}

// RulingsStamp returns a value that changes with every grant and denial. A proxy that gets the stamp before it reads
// the state need not read the state again until the stamp differs.
func (s *Store) RulingsStamp() string {
	stamp, _ := fsx.ReadFile(s.fs, s.dir+"/rulings") // there is none before the first ruling
	return string(stamp)
}
