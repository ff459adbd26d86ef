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

// HEADOf parses one version of a HEAD part, such as an entry's Before or After.
func HEADOf(part overlay.Version) gitstate.HEAD { return gitstate.ParseHEAD(contentOf(part)) }

// IndexOf parses one version of an index part. It fails if the version is Unknown.
func IndexOf(part overlay.Version) (index.Index, error) {
	data, err := part.Read()
	if err != nil || part.Unknown {
		return index.Index{}, cmp.Or(err, errors.New("it is not known what the index held"))
	}
	return index.Parse(data, nil)
}

// MovedHEAD returns the entry for the project's HEAD if a task has committed or switched; otherwise nil.
func MovedHEAD(r gitrepo.Repo, entries []overlay.Entry) *overlay.Entry {
	head := changed(entries, r.Dir+"/HEAD")
	if r.Top == "" || head == nil || !head.IsGitPart() || !head.Before.Mode.Exists() || !head.After.Mode.Exists() {
		return nil
	}
	return head
}

// WorkspaceIndex returns the project's index as a workspace has it, which is the real index if no entry changes that.
func WorkspaceIndex(r gitrepo.Repo, entries []overlay.Entry) (index.Index, error) {
	if e := overlay.Find(entries, r.Dir+"/index"); e != nil {
		return IndexOf(e.After)
	}
	return r.Index()
}

// TrackedIn returns a function that reports whether a workspace's index has a path. The index is read at the first
// call.
func TrackedIn(r gitrepo.Repo, entries []overlay.Entry) func(path string) bool {
	staged := sync.OnceValue(func() index.Index {
		staged, _ := WorkspaceIndex(r, entries) // then nothing counts as tracked
		return staged
	})
	return func(path string) bool {
		return r.Top != "" && fsx.Beneath(path, r.Top) && staged().Holds(path[len(r.Top)+1:])
	}
}

// LeftBranch returns the branch that a task has committed on without switching, if the user has since switched away
// from that branch; otherwise "".
func LeftBranch(r gitrepo.Repo, entries []overlay.Entry) string {
	head := MovedHEAD(r, entries)
	if head == nil {
		return ""
	}
	branch := HEADOf(head.After).Branch
	if branch != HEADOf(head.Before).Branch || branch == r.HEAD().Branch {
		return ""
	}
	return branch
}

// Stages reports whether a step has an entry for an index.
func Stages(step []overlay.Entry) bool {
	return slices.ContainsFunc(step, func(e overlay.Entry) bool { return e.IsGitPart() && fsx.Base(e.Path) == "index" })
}

// Recorded returns a Resolution that only lists the moves of refs which the entries hold. It makes no merge with the
// real refs.
func Recorded(r gitrepo.Repo, entries []overlay.Entry) *Resolution {
	res := &Resolution{}
	for _, repo := range repositoriesIn(r, entries, gitdir.IsReal) {
		for _, m := range repo.repoEntries {
			if !m.IsGitPart() {
				continue
			}
			move := gitstate.Move{Name: m.name}
			switch gitstate.KindOf(m.name) {
			case gitstate.RefPart:
				move.Old, move.New = ValueOf(m.Before), ValueOf(m.After)
			case gitstate.HEADPart:
				move.Old, move.New = HEADOf(m.Before).Target(), HEADOf(m.After).Target()
			}
			if move.Old != move.New {
				res.Refs = append(res.Refs, refChange(repo.path, move))
			}
		}
	}
	return res
}

// IsNeedless reports whether an entry deletes one of the user's objects, and so would hide the object from a task. No
// apply deletes an object, unless it deletes the whole repository, so a view needs no such deletion either.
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

// LastWritten returns when a task last wrote a part of git's state, in Unix nanoseconds; now, if no part has a time.
func LastWritten(entries []overlay.Entry) (mtime int64) {
	for i := range entries {
		if e := &entries[i]; e.IsGitPart() && !e.Unchanged() {
			mtime = max(mtime, e.After.Mtime)
		}
	}
	return cmp.Or(mtime, time.Now().UnixNano())
}
