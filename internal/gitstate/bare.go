//go:build unix

package gitstate

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// bareAmong returns the real repositories that entries change and that are not
// called .git, such as a remote on the same disk. One that the project tracks, as
// test data, is only files.
func (r Repo) bareAmong(entries []overlay.Entry) (dirs []string) {
	seen := map[string]bool{}
	for i := range entries {
		e := &entries[i]
		dir := fsx.Parent(e.Path)
		name := fsx.Base(e.Path)
		isRef := e.Flags&overlay.Virtual != 0
		if isRef {
			dir, _, _ = strings.Cut(e.Path, factMark)
		}
		telling := isRef || name == "objects" || name == "refs" || name == "packed-refs" || name == "reftable"
		if !telling || seen[dir] || r.Owner(dir, true) != "" {
			continue
		}
		seen[dir] = true
		if hasRefValues(entries, dir) || r.isBare(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (r Repo) isBare(dir string) bool {
	if !fsx.Probe(dir+"/HEAD").IsRegular() || !fsx.Probe(dir+"/objects").IsDir() || !fsx.Probe(dir+"/refs").IsDir() {
		return false
	}
	if r.Top == "" || !fsx.Beneath(dir, r.Top) {
		return true
	}
	index, err := r.Index()
	return err == nil && !index.Holds(dir[len(r.Top)+1:])
}

// hasRefValues reports whether Annotate has given a directory's refs entries of their own.
func hasRefValues(entries []overlay.Entry, dir string) bool {
	inside := overlay.Beneath(entries, dir)
	return len(inside) > 0 && inside[0].Flags&overlay.Virtual != 0 // they sort first
}

// refsAreOnlyFiles reports whether entries write refs whose values were never noted:
// the directory was no repository when they were sealed, or was not taken for one.
func refsAreOnlyFiles(entries []overlay.Entry, dir string) bool {
	written := slices.ContainsFunc(overlay.Beneath(entries, dir+"/refs"), func(e overlay.Entry) bool {
		return e.After.Mode.IsRegular() && !e.Unchanged()
	})
	return written && !hasRefValues(entries, dir)
}
