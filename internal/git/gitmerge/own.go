package gitmerge

import (
	"context"
	"strings"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Git changes a task's files in ways that are not the task's own work. A switch, a rebase or a merge brings in another
// branch's changes (foreign.go), and a stash takes out the user's uncommitted edits. Such changes belong with git's
// state, so an apply of some paths alone must leave them out.
//
// Suppose that the branch x adds a line to b, and that a task rebases onto x and then edits b. To get the task's own
// version of b, take the diff between the user's commit and x, and undo that diff in the task's b.

// OwnChanges returns, by path, the working files that git has changed in those ways, as they would be with only the
// task's own changes. A file in which the two can't be told apart is Unknown. entries must have had their base update.
func OwnChanges(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry) (map[string]overlay.Version, error) {
	j, done := newJob(ctx, r, entries, Options{})
	defer done()
	head := overlay.Find(j.entries, r.Dir+"/HEAD")
	if head == nil || !head.IsGitPart() {
		return nil, nil
	}
	spans, err := j.foreignSpans(HEADOf(head.Before).Commit, HEADOf(head.After).Commit)
	own := ownFiles{}
	for i := 0; err == nil && i < len(spans); i++ {
		err = j.takeBack(own, spans[i])
	}
	stashes := j.addedLines(r.Common + "/logs/refs/stash")
	for i := 0; err == nil && i < len(stashes); i++ {
		err = j.unstash(own, stashes[i].to)
	}
	return own, err
}

// ownFiles holds, by path, the workspace's files from which some change has been taken back.
type ownFiles map[string]overlay.Version

// takeBack takes the change from old to new out of an entry's file.
func (own ownFiles) takeBack(e *overlay.Entry, old, new overlay.Version) {
	file, isKnown := own[e.Path]
	if !isKnown {
		file = e.After
	}
	own[e.Path] = withoutChange(file, old, new)
}

// takeBack takes a span's changes out of the workspace's files, apart from those that the task had made as well.
func (j *job) takeBack(own ownFiles, foreign span) error {
	s, err := j.newBaseChange(j.entries, foreign.from, foreign.to)
	if err != nil {
		return err
	}
	earlier, err := j.newBaseChange(j.entries, foreign.from, foreign.into)
	for _, name := range s.files() {
		old := s.old[name]
		if tasks, isChanged := earlier.new[name]; isChanged {
			old = agreed(old, s.new[name], tasks)
		}
		if e := changed(j.entries, s.path(name)); e != nil {
			own.takeBack(e, old, s.new[name])
		}
	}
	return err
}

// unstash puts the user's edits that a stash of the task's holds back in the workspace's files.
func (j *job) unstash(own ownFiles, stash string) error {
	parent, err := j.history(j.repo.Common).ask(stash, nil, "rev-parse", "--verify", stash+"^")
	if err != nil {
		return err
	}
	s, err := j.newBaseChange(j.entries, strings.TrimSpace(parent), stash)
	for _, name := range s.files() {
		e := changed(j.entries, s.path(name))
		if e == nil || e.Before.Unknown {
			continue
		}
		if edited := agreed(s.old[name], asFile(e.Before), s.new[name]); !isSameToGit(edited, s.old[name]) {
			own.takeBack(e, edited, s.old[name])
		}
	}
	return err
}

// withoutChange returns a file with the change from old to new taken back; Unknown if the file's own edits are in the
// way.
func withoutChange(file, old, new overlay.Version) overlay.Version {
	switch {
	case file.Unknown, isSameToGit(asFile(file), old):
		return file
	case isSameToGit(asFile(file), new):
		return old.WithModeOf(file)
	}
	texts, isByLine := textsOf(new, old, file)
	if !isByLine || !old.Mode.Exists() || !new.Mode.Exists() || !file.Mode.Exists() {
		return overlay.Version{Unknown: true}
	}
	data, overlaps := diff.Transplant(texts[0], texts[1], texts[2])
	if overlaps > 0 {
		return overlay.Version{Unknown: true}
	}
	mode := file.Mode
	if old.Mode&executable != new.Mode&executable {
		mode = old.WithModeOf(file).Mode
	}
	return overlay.WithData(mode, data)
}
