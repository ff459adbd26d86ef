//go:build unix

package review

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/overlay"
)

// Digest covers everything that applying would write, and what it would replace.
// Where there are conflicts, that is so whichever side is then preferred.
func (r *Review) Digest() string {
	hash := sha256.New()
	for _, c := range r.Changes {
		if r.git.IsTable(c.Path) {
			continue
		}
		fmt.Fprintf(hash, "%q", c.Path)
		if c.Conflict != "" {
			fmt.Fprint(hash, " conflict")
		}
		dir, rel := r.split(c.Path)
		switch {
		case rel == "index" && r.git.Staged[dir] != nil:
			r.digestIndex(hash, dir, c)
		case r.git.Stamped(c.Path):
			digestVersion(hash, c.Old)
		default:
			digestVersion(hash, c.Old)
			digestVersion(hash, c.New)
		}
	}
	for _, ref := range r.git.Refs { // a packed one's old value is in no change
		fmt.Fprintf(hash, "%q", ref)
	}
	for _, e := range r.git.Records() {
		fmt.Fprintf(hash, "%q", e.Path)
		digestVersion(hash, e.Before)
		if !r.git.Stamped(e.Path) {
			digestVersion(hash, e.After)
		}
	}
	for _, stake := range r.stakes {
		fmt.Fprint(hash, stake)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// DigestOf covers some changes, by their paths and content alone.
func DigestOf(changes ...*Change) string {
	hash := sha256.New()
	for _, c := range changes {
		fmt.Fprintf(hash, "%q %t", c.Path, c.Conflict != "")
		digestVersion(hash, c.Before())
		digestVersion(hash, c.New)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func digestVersion(hash io.Writer, v overlay.Version) {
	fmt.Fprintf(hash, " %o %x %q", v.Mode, v.Hash[:], v.Link)
	if v.Owner.Known {
		fmt.Fprint(hash, " ", v.Owner)
	}
}

// digestIndex goes by what an index stages: its bytes change whenever the user runs git status.
func (r *Review) digestIndex(hash io.Writer, dir string, c *Change) {
	planned, _ := r.repo.ParseIndex(c.New.Source.Data) // the merge has just written it
	for _, name := range r.git.Staged[dir] {
		for _, index := range []gitstate.Index{r.git.Replaced[dir], planned} {
			fmt.Fprintf(hash, "%q", name)
			for _, e := range index.Lookup(name) {
				fmt.Fprintf(hash, "%o %x", e.Mode(), e.Object)
			}
		}
	}
}

// noteStakes records the user's files that are in no change, but that would go if
// the conflicts were settled for the workspace.
func (r *Review) noteStakes() error {
	note := func(path string, st fsx.Stat) bool {
		if st.IsDir() {
			st = fsx.Stat{Mode: st.Mode}
		}
		r.stakes = append(r.stakes, fmt.Sprintf("%q %o %d %d %d", path, st.Mode, st.Size, st.Mtime, st.Ctime))
		return true
	}
	conflicts := r.Conflicts()
	walked := "\x00"
	for _, c := range conflicts {
		switch {
		case c.Old.Mode.IsDir() && !c.New.Mode.IsDir() && !fsx.Beneath(c.Path, walked):
			walked = c.Path
			err := fsx.Walk(c.Path, note)
			if err != nil && !errors.Is(err, fs.ErrPermission) { // what can't be listed can't be deleted
				return err
			}
		case !c.Old.Mode.Exists():
			above := fsx.Parent(c.Path)
			for above != "/" && !fsx.Probe(above).Exists() {
				above = fsx.Parent(above)
			}
			note(above, fsx.Probe(above)) // it may be a file, in the way of a directory
		}
	}
	if len(conflicts) > 0 {
		for _, c := range r.companions {
			note(c.Path, c.real)
		}
	}
	return nil
}
