package gitmerge

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// stashedFile is one version of a file that a stash of the user's has changed, added or deleted.
type stashedFile struct {
	listed []index.Entry   // as the stash lists the file
	file   overlay.Version // as the user's git would write it; zero if it is deleted
}

// newStashes returns the commits of the stashes that the user has made since the workspace came to stand still. A list
// of stashes that can't be read counts as empty.
func (j *job) newStashes() []string {
	earlier := gitstate.State{}
	for _, name := range gitstate.StashParts {
		if e := overlay.Find(j.entries, j.repo.Common+"/"+name); e != nil {
			_ = gitdir.Add(earlier, name, e.Before)
		}
	}
	now, _ := j.dir(j.repo.Common).Read(gitstate.StashParts...)
	old := earlier.Stashes()
	return slices.DeleteFunc(now.Stashes(), func(stash string) bool { return slices.Contains(old, stash) })
}

// stashedFiles returns, by name, the versions that some stashes hold of the files in the sorted list names.
func (h *history) stashedFiles(stashes, names []string) (map[string][]stashedFile, error) {
	files := map[string][]stashedFile{}
	for _, stash := range stashes {
		for _, change := range h.stashChanges(stash) {
			change.names = slices.DeleteFunc(change.names, func(name string) bool {
				_, isWanted := slices.BinarySearch(names, name)
				return !isWanted
			})
			written, err := h.checkOut(h.repo, baseChange{change: change}.checkedOut(change.to))
			if err != nil {
				return nil, err
			}
			for _, name := range change.names {
				files[name] = append(files[name], stashedFile{change.to.Lookup(name), written[name]})
			}
		}
	}
	return files, nil
}

// stashChanges returns what a stash holds: the changes to the working files, those to the index, and any untracked
// files. A stash that git can't read holds nothing.
func (h *history) stashChanges(stash string) (changes []treeChange) {
	out, _ := h.ask(stash, nil, "rev-parse", stash+"^@")
	parents := strings.Fields(out) // HEAD, the index, and perhaps the untracked files
	if len(parents) < 2 {
		return nil
	}
	pairs := [][2]string{{parents[0], stash}, {parents[0], parents[1]}}
	for _, untracked := range parents[2:] {
		pairs = append(pairs, [2]string{"", untracked})
	}
	for _, pair := range pairs {
		change, _ := h.compare(pair[0], pair[1])
		changes = append(changes, change)
	}
	return changes
}

// writtenLike returns a file of a task's commit as the user's git would write it. The user's filters must never run on
// what a task made, so a stashed version of the file shows what git does to it. If that is more than a change of line
// endings, or if the file is too large to read, the result is Unknown.
func (h *history) writtenLike(e index.Entry, sample stashedFile) overlay.Version {
	file, err := h.blob(e)
	if err != nil {
		return overlay.Version{Unknown: true}
	}
	if !index.IsPlainFile(sample.listed) {
		return file
	}
	stored, _ := h.blob(sample.listed[0]) // one that can't be read matches neither case
	switch {
	case stored.SameContent(sample.file):
		return file
	case withCRLF(stored).SameContent(sample.file):
		return withCRLF(file)
	}
	return overlay.Version{Unknown: true}
}
