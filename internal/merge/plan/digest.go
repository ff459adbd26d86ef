package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// Digest returns a hash of everything that applying the plan would write, and of what that would replace. If there are
// conflicts, the hash covers what either preference would write or delete. An apply compares digests to make sure that
// it does what the user reviewed.
func (p *Plan) Digest() string {
	hash := sha256.New()
	for _, c := range p.Changes {
		if c.Conflict != "" {
			fmt.Fprintf(hash, "%q conflict", c.Path)
		}
		if !p.GitState.IsStorage(c.Path) {
			fmt.Fprintf(hash, "%q", c.Path)
			digestVersion(hash, c.Old)
			digestVersion(hash, c.New)
		}
		if c.Attrs != nil || c.New.Twin != "" {
			fmt.Fprintf(hash, " %q %q", c.Attrs, c.New.Twin)
		}
	}
	for _, part := range p.GitState.Parts {
		p.digestPart(hash, part)
	}
	for _, file := range p.atRisk {
		fmt.Fprint(hash, file)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// DigestOf returns a hash of the paths and the content of some changes. Unlike Plan.Digest, it does not depend on the
// rest of the plan.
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

// digestPart adds a change of git's state to hash. An index counts by what it stages, since its bytes change whenever
// the user runs git status.
func (p *Plan) digestPart(hash io.Writer, part overlay.Entry) {
	fmt.Fprintf(hash, "%q", part.Path)
	staged := p.GitState.Staged[fsx.Parent(part.Path)]
	if fsx.Base(part.Path) != "index" || staged == nil {
		digestVersion(hash, part.Before)
		if !p.GitState.IsStamped(part.Path) {
			digestVersion(hash, part.After)
		}
		return
	}
	for _, version := range []overlay.Version{part.Before, part.After} {
		x, _ := gitmerge.IndexOf(version) // the merge has just read or written it
		for _, name := range staged {
			fmt.Fprintf(hash, "%q", name)
			for _, e := range x.Lookup(name) {
				fmt.Fprintf(hash, "%o %x", e.Mode(), e.Object)
			}
		}
	}
}

// noteAtRisk records for Digest the user's files that are in no change, but that would go if the conflicts were settled
// for the workspace.
func (p *Plan) noteAtRisk() error {
	note := func(path string, st fsx.Stat) bool {
		if st.IsDir() {
			st = fsx.Stat{Mode: st.Mode}
		}
		p.atRisk = append(p.atRisk, fmt.Sprintf("%q %o %d %d %d", path, st.Mode, st.Size, st.Mtime, st.Ctime))
		return true
	}
	conflicts := p.Conflicts()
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
		for _, c := range p.Companions {
			note(c.Path, c.RealStat)
		}
	}
	return nil
}
