package pending

import (
	"math"
	"strings"
	"sync"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// movedOut returns a finding for each deleted file whose content the task has put in /tmp, a cache or an image. No
// apply takes those places, so applying the deletion would lose the content. The sandbox has noted most such moves; a
// copy followed by a deletion is found by its content.
func movedOut(w project.Workspace, h *store.Head, p *plan.Plan) (found []review.Finding) {
	const mostNamed = 20
	deleted := vanishing(p)
	if len(deleted) == 0 {
		return nil
	}
	wasMoved := map[string]bool{}
	for _, path := range h.MovedOut {
		wasMoved[string(path)] = true
	}
	wasCopied := copiesAmongUnapplied(w, deleted)
	for _, c := range deleted {
		isOut := wasCopied(c)
		for path := c.Path; fsx.Beneath(path, p.Root); path = fsx.Parent(path) {
			isOut = isOut || wasMoved[path]
		}
		if isOut && len(found) < mostNamed {
			message := "it would be deleted, and the task has put it in /tmp or a cache, which no apply takes; " +
				"have a task move it back, or discard the deletion"
			found = append(found, review.Finding{Rule: review.MovedOut, Path: p.Name(c.Path), Message: message})
		}
	}
	return found
}

// vanishing returns the deletions of files whose content is at no other changed path.
func vanishing(p *plan.Plan) (deleted []*plan.Change) {
	isKept := map[fsx.Hash]bool{}
	for _, c := range p.Changes {
		isKept[c.New.Hash] = true
		if c.From != nil {
			isKept[c.From.Old.Hash] = true
		}
	}
	for _, c := range p.Changes {
		isDeleted := c.Old.Mode.IsRegular() && c.Old.Size > 0 && !c.New.Mode.IsRegular()
		if isDeleted && c.Scope != plan.Git && !isKept[c.Old.Hash] {
			deleted = append(deleted, c)
		}
	}
	return deleted
}

// copiesAmongUnapplied returns a function that reports whether a deleted file has a copy in /tmp, a cache or an image.
// If git or a package manager also has the file, a copy counts only if it has the same mtime, as it does after a move.
func copiesAmongUnapplied(w project.Workspace, deleted []*plan.Change) func(*plan.Change) bool {
	repo := w.Project.Repo()
	staged := sync.OnceValue(func() index.Index {
		staged, _ := repo.Index() // on an error, no file counts as git's
		return staged
	})
	// timeOfCopy returns the mtime that a copy must have, or anyTime.
	const anyTime = math.MinInt64
	timeOfCopy := func(c *plan.Change) int64 {
		entries := staged().Lookup(strings.TrimPrefix(c.Path, repo.Top+"/"))
		if c.InIgnoredDir() || len(entries) == 1 && entries[0].Describes(fsx.Probe(c.Path), math.MaxInt64) {
			return c.Old.Mtime
		}
		return anyTime
	}
	bySize := map[int64][]*plan.Change{}
	for _, c := range deleted {
		bySize[c.Old.Size] = append(bySize[c.Old.Size], c)
	}
	type sized struct{ size, mtime int64 }
	type hashed struct {
		hash  fsx.Hash
		mtime int64
	}
	isSought, isFound := map[sized]bool{}, map[hashed]bool{}
	sought := map[*plan.Change]hashed{}
	// A running task's writes to the project lie beside the caches, but are pending.
	ofProject := w.Folder().Path(store.Keep.Named(store.UpperName(w.Project.Root, false)))
	for _, dir := range w.Folder().Unapplied() {
		_ = fsx.Walk(dir, func(path string, st fsx.Stat) bool { // a copy that can't be read is of no use
			for _, c := range bySize[st.Size] { // done lazily, since most sizes never come up
				sought[c] = hashed{c.Old.Hash, timeOfCopy(c)}
				isSought[sized{st.Size, sought[c].mtime}] = true
			}
			delete(bySize, st.Size)
			if st.IsRegular() && (isSought[sized{st.Size, st.Mtime}] || isSought[sized{st.Size, anyTime}]) {
				v, _ := overlay.Describe(fsx.Source{Rel: path}, st)
				isFound[hashed{v.Hash, st.Mtime}] = true
				isFound[hashed{v.Hash, anyTime}] = true
			}
			return path != ofProject
		})
	}
	return func(c *plan.Change) bool { return isFound[sought[c]] }
}
