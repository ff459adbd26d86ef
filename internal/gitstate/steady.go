//go:build unix

package gitstate

import (
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
)

// HeadFiles returns the real files that say what is checked out. A task must see them all as of
// one moment: with the user's new commit beside an old index, its own would take the user's back.
func (r Repo) HeadFiles() []string {
	if r.Top == "" {
		return nil
	}
	files := []string{r.Dir + "/HEAD", r.Dir + "/index", r.Common + "/packed-refs"}
	head, _ := fsx.ReadFile(fsx.Disk, files[0]) // without it, there is no branch
	if branch := symbolicTarget(strings.TrimSpace(string(head))); branch != "" {
		files = append(files, r.Common+"/"+branch)
	}
	return files
}

// LongestCommit is how long the index may be waited for once a commit has moved its branch.
// It mostly follows at once, but a git that was killed leaves its lock for good.
const LongestCommit = 2 * time.Second

// IsSteadySince reports whether HEAD and the index belong together, and have not changed from an instant on.
func (r Repo) IsSteadySince(instant int64) bool {
	// In this order, a commit that ends in between is seen by one or the other.
	return !r.IsCommitting() && len(r.HeadChangesSince(instant)) == 0
}

// IsCommitting reports whether HEAD has just been moved by someone who still holds the index's lock.
// git commit -a puts its index in place last, and so may an apply.
func (r Repo) IsCommitting() bool {
	if r.Top == "" {
		return false
	}
	lock := fsx.Probe(r.Dir + "/index.lock")
	recently := time.Now().Add(-LongestCommit).UnixNano()
	return lock.Exists() && len(r.HeadChangesSince(max(lock.Mtime, recently))) > 0
}

// HeadChangesSince returns those of HeadFiles, and of the lists of reftables, that have changed from an instant on.
func (r Repo) HeadChangesSince(instant int64) (paths []string) {
	if r.Top == "" {
		return nil
	}
	tables := slices.Compact([]string{r.Dir + "/" + tablesList, r.Common + "/" + tablesList})
	for _, path := range slices.Concat(r.HeadFiles(), tables) {
		changed := fsx.Probe(path).Ctime
		isAhead := changed > time.Now().UnixNano() // as by a file server's clock; it would never be steady
		if changed >= instant && !isAhead {
			paths = append(paths, path)
		}
	}
	return paths
}
