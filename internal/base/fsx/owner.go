package fsx

import "fmt"

// Owner is the user and group that an entry belongs to. The zero Owner is unknown, and differs from no other Owner.
type Owner struct {
	Known    bool
	UID, GID uint32
}

// Owner returns the entry's owner, or the zero Owner if there is no entry.
func (s Stat) Owner() Owner { return Owner{s.Exists(), s.UID, s.GID} }

// Differs reports whether both owners are known and are not the same.
func (o Owner) Differs(other Owner) bool { return o.Known && other.Known && o != other }

// SetIn puts the owner in attrs, if the owner is known.
func (o Owner) SetIn(attrs *Attrs) {
	if o.Known {
		attrs.UID = int(o.UID)
		attrs.GID = int(o.GID)
	}
}

// String returns UID:GID.
func (o Owner) String() string { return fmt.Sprintf("%d:%d", o.UID, o.GID) }
