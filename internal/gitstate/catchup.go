//go:build unix

package gitstate

import (
	"cmp"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// Watched returns the real files whose change can change a view, though no entry is about them.
func (r Repo) Watched(entries []overlay.Entry) (paths []string) {
	if r.Top == "" {
		return nil
	}
	paths = []string{r.Dir + "/" + tablesList, r.Common + "/" + tablesList}
	// These say how to merge.
	paths = append(paths, r.Top+"/.gitattributes", r.Common+"/info/attributes", r.Common+"/config")
	hasFacts := false
	for i := range entries {
		dir, name := factName(entries[i])
		switch {
		case name == positionFact:
			real := branchOf(readLine(dir + "/HEAD"))
			own := parsePosition(entries[i].After).Branch
			paths = append(paths, dir+"/HEAD", dir+"/index", r.Common+"/"+real, r.Common+"/"+cmp.Or(own, "HEAD"))
			hasFacts = true
		case entries[i].Path == r.Dir+"/logs/HEAD": // which may stand in for the position
			paths = append(paths, r.Dir+"/HEAD", r.Dir+"/index")
		case name != "":
			// To move a branch is a conflict once HEAD is on it.
			paths = append(paths, dir+"/"+name, dir+"/packed-refs", dir+"/"+tablesList, dir+"/HEAD")
		}
	}
	if hasFacts {
		paths = append(paths, r.Common+"/packed-refs")
	}
	return paths
}

// UsesTables reports whether the repository keeps its refs in a reftable.
func (r Repo) UsesTables() bool { return r.Top != "" && fsx.Probe(r.Common+"/"+tablesList).Exists() }

// HidesInVain reports whether an entry deletes what applying never would: stored
// objects, and the directories of refs and logs. In a view, those would hide the user's.
func (r Repo) HidesInVain(entries []overlay.Entry, e *overlay.Entry) bool {
	if e.After.Mode.Exists() || !e.Before.Mode.Exists() || r.Owner(e.Path, false) == "" {
		return false
	}
	dir, rel := r.Split(e.Path, func(head string) bool { return fsx.Probe(head).Exists() })
	isRefDir := e.Before.Mode.IsDir() && (fsx.Within(rel, "refs") || fsx.Within(rel, "logs"))
	return (Bulk(rel) || isRefDir) && isMerged(entries, dir)
}
