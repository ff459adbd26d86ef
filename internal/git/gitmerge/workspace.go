package gitmerge

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// This file answers questions about a workspace from its entries alone.

// HeadOf reads a version of a HEAD.
func HeadOf(part overlay.Version) gitstate.HEAD { return gitstate.ParseHEAD(contentOf(part)) }

// IndexOf reads a version of an index.
func IndexOf(part overlay.Version) (index.Index, error) {
	data, err := part.Read()
	if err != nil || part.Unknown {
		return index.Index{}, cmp.Or(err, errors.New("it is not known what the index held"))
	}
	return index.Parse(data, nil)
}

// MovedHead returns the entry for the project's HEAD, if a task has moved that.
func MovedHead(r gitrepo.Repo, entries []overlay.Entry) *overlay.Entry {
	head := changed(entries, r.Dir+"/HEAD")
	if r.Top == "" || head == nil || !head.IsVirtual() || !head.Before.Mode.Exists() || !head.After.Mode.Exists() {
		return nil
	}
	return head
}

// WorkspaceIndex returns the index as a workspace has it.
func WorkspaceIndex(r gitrepo.Repo, entries []overlay.Entry) (index.Index, error) {
	if e := overlay.Find(entries, r.Dir+"/index"); e != nil {
		return IndexOf(e.After)
	}
	return r.Index()
}

// TrackedIn returns a test for the paths that a workspace's index has. It reads that only if it is asked.
func TrackedIn(r gitrepo.Repo, entries []overlay.Entry) func(path string) bool {
	staged := sync.OnceValue(func() index.Index {
		staged, _ := WorkspaceIndex(r, entries) // then nothing counts as tracked
		return staged
	})
	return func(path string) bool {
		return r.Top != "" && fsx.Beneath(path, r.Top) && staged().Holds(path[len(r.Top)+1:])
	}
}

// LeftBranch returns the branch that a workspace has committed on without switching, if the user has left it; or "".
func LeftBranch(r gitrepo.Repo, entries []overlay.Entry) string {
	head := MovedHead(r, entries)
	if head == nil {
		return ""
	}
	branch := HeadOf(head.After).Branch
	if branch != HeadOf(head.Before).Branch || branch == r.HEAD().Branch {
		return ""
	}
	return branch
}

// Stages reports whether a step has an index.
func Stages(step []overlay.Entry) bool {
	return slices.ContainsFunc(step, func(e overlay.Entry) bool { return e.IsVirtual() && fsx.Base(e.Path) == "index" })
}

// Recorded returns the moves of refs that entries hold, whatever the real refs are now.
func Recorded(r gitrepo.Repo, entries []overlay.Entry) *Resolution {
	res := &Resolution{}
	for _, repo := range repositoriesIn(r, entries, gitdir.IsReal) {
		for _, m := range repo.members {
			if !m.IsVirtual() {
				continue
			}
			move := gitstate.Move{Name: m.name}
			switch gitstate.KindOf(m.name) {
			case gitstate.RefPart:
				move.Old, move.New = ValueOf(m.Before), ValueOf(m.After)
			case gitstate.HeadPart:
				move.Old, move.New = HeadOf(m.Before).Target(), HeadOf(m.After).Target()
			}
			if move.Old != move.New {
				res.Refs = append(res.Refs, refChange(repo.path, move))
			}
		}
	}
	return res
}

// IsNeedless reports whether an entry would hide the user's objects from a task. No apply deletes an object,
// unless it deletes the whole repository, so the view needs no such deletion either.
func IsNeedless(r gitrepo.Repo, entries []overlay.Entry, e *overlay.Entry) bool {
	if e.After.Mode.Exists() || r.Owner(e.Path, false) == "" {
		return false
	}
	dir, rel := r.Split(e.Path, gitdir.IsReal)
	return gitdir.KindOf(rel) == gitdir.Object && gitdir.IsReal(dir+"/HEAD") && !isDeleted(entries, dir)
}

// isDeleted reports whether entries delete or replace a directory.
func isDeleted(entries []overlay.Entry, dir string) bool {
	e := overlay.Find(entries, dir)
	return e != nil && !e.After.Mode.IsDir()
}

// LastWritten returns when a task last wrote a part of git's state; now, if no part says.
func LastWritten(entries []overlay.Entry) (mtime int64) {
	for i := range entries {
		if e := &entries[i]; e.IsVirtual() && !e.Unchanged() {
			mtime = max(mtime, e.After.Mtime)
		}
	}
	return cmp.Or(mtime, time.Now().UnixNano())
}
