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

// IsSteadySince reports whether a look at HEAD and the index, from an instant until now, can't have met a commit.
// An index that changes while HEAD stays, as when git status refreshes it, is no commit.
func (r Repo) IsSteadySince(instant int64) bool {
	if r.IsCommitting() { // first, so that a commit which ends meanwhile shows below
		return false
	}
	moved := r.lastMove()
	if moved < instant-int64(LongestCommit) {
		return true
	}
	return moved < instant && lastChange(r.Dir+"/index") < instant
}

// IsCommitting reports whether HEAD has just been moved by someone who still holds the index's lock.
// git commit -a puts its index in place last, and so may an apply.
func (r Repo) IsCommitting() bool {
	if r.Top == "" {
		return false
	}
	lock := fsx.Probe(r.Dir + "/index.lock")
	recently := time.Now().Add(-LongestCommit).UnixNano()
	return lock.Exists() && r.lastMove() >= max(lock.Mtime, recently)
}

// lastMove returns when the files that say where HEAD is were last changed; 0 without a repository.
func (r Repo) lastMove() (instant int64) {
	if r.Top == "" {
		return 0
	}
	tables := slices.Compact([]string{r.Dir + "/" + tablesList, r.Common + "/" + tablesList})
	for _, path := range slices.Concat(r.HeadFiles(), tables) {
		if path != r.Dir+"/index" {
			instant = max(instant, lastChange(path))
		}
	}
	return instant
}

// lastChange returns a file's ctime, or 0 if that is in the future, as by a file server's clock.
func lastChange(path string) int64 {
	changed := fsx.Probe(path).Ctime
	if changed > time.Now().UnixNano() {
		return 0
	}
	return changed
}
