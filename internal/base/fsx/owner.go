package fsx

import "fmt"

// Owner is whom an entry belongs to, where that matters. The zero Owner is anyone.
type Owner struct {
	Known    bool
	UID, GID uint32
}

// Owner returns the entry's; zero if there is no entry.
func (s Stat) Owner() Owner { return Owner{s.Exists(), s.UID, s.GID} }

// Differs reports whether both are known, and not the same.
func (o Owner) Differs(other Owner) bool { return o.Known && other.Known && o != other }

// SetIn has attributes give an entry this owner, if it is known.
func (o Owner) SetIn(attrs *Attrs) {
	if o.Known {
		attrs.UID = int(o.UID)
		attrs.GID = int(o.GID)
	}
}

func (o Owner) String() string { return fmt.Sprintf("%d:%d", o.UID, o.GID) }
