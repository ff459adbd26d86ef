package gitmerge

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A task that runs git commit -a also commits the user's uncommitted edits. In this clone those edits are no changes of
// the workspace's, since the real files have them. Another clone's files lack the edits, and would differ from the
// commit.

// WithStagedFiles returns a workspace's sorted entries as another clone needs them: each file that the task has staged
// or committed also has an entry for its working file, based on the version that git had before. For example, the user
// edits a, and a task commits that edit. The workspace has no entry for a, but the result has one.
func WithStagedFiles(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry) ([]overlay.Entry, error) {
	part := changed(entries, r.Dir+"/index")
	position := MovedHEAD(r, entries)
	if r.Top == "" || part == nil {
		return entries, nil
	}
	base, beforeErr := IndexOf(part.Before)
	staged, afterErr := IndexOf(part.After)
	if beforeErr != nil || afterErr != nil {
		return entries, nil // Carry says so
	}
	h := newHistory(ctx, r, r.Common, entries)
	defer h.close()
	var restated []overlay.Entry
	if position != nil {
		// What the user had staged is in the commits, and not in another clone's index.
		committed, err := h.compare(HEADOf(position.Before).Commit, HEADOf(position.After).Commit)
		if err != nil {
			return nil, err
		}
		base = base.Replacing(committed.from, committed.names)
		e := overlay.Entry{Path: part.Path, After: part.After, Flags: overlay.GitPart | overlay.Rebased}
		e.Before = overlay.WithData(part.After.Mode, base.Encode())
		restated = append(restated, e)
	}
	files, err := stagedFiles(r, h, entries, base, staged)
	restated = append(restated, files...)
	overlay.Sort(restated)
	return overlay.Compose(entries, restated), err
}

// stagedFiles returns entries for the staged files that have no entry, or whose entry does not start from the version
// in the base index.
func stagedFiles(
	r gitrepo.Repo, h *history, entries []overlay.Entry, base, staged index.Index,
) (files []overlay.Entry, _ error) {
	wanted := index.Index{HashSize: base.HashSize}
	for _, name := range index.Differences(base, staged) {
		from, to := base.Lookup(name), staged.Lookup(name)
		if len(from) > 0 && !index.IsPlainFile(from) || len(to) > 0 && !index.IsPlainFile(to) {
			continue
		}
		e := overlay.Entry{Path: r.Top + "/" + name, Flags: overlay.Rebased}
		var err error
		switch own := changed(entries, e.Path); {
		case own != nil && !differsFromStaged(own.Before, from):
			continue
		case own != nil:
			e.After = own.After
			e.Flags |= own.Flags
		case isPutBack(overlay.Find(entries, e.Path), from):
			continue
		case len(to) > 0:
			e.After, err = h.blob(to[0])
		case fsx.Probe(e.Path).Exists():
			continue // as after git rm --cached
		}
		if err == nil { // or it is too large, and only the commit has it
			files = append(files, e)
			wanted.Entries = append(wanted.Entries, plainFiles(from)...)
		}
	}
	committed, err := h.checkOut(r, wanted)
	for i := range files {
		e := &files[i]
		e.Before = committed[e.Path[len(r.Top)+1:]].WithModeOf(e.After)
	}
	isIdle := func(e overlay.Entry) bool { return e.Before.Same(e.After) && changed(entries, e.Path) == nil }
	return slices.DeleteFunc(files, isIdle), err
}

// differsFromStaged reports whether a base is known to differ from what an index has. For a binary file it is false.
func differsFromStaged(base overlay.Version, staged []index.Entry) bool {
	if base.Unknown || base.Mode.Exists() && !base.Mode.IsRegular() {
		return false
	}
	if len(staged) == 0 || !base.Mode.Exists() {
		return base.Mode.Exists() != (len(staged) > 0)
	}
	if _, isText, _ := base.Text(); !isText {
		return false
	}
	object, err := gitrepo.NamingFor(staged[0].Object).Blob(base)
	return err == nil && object != staged[0].Hex()
}

// isPutBack reports whether a task, having staged a change to a file, has restored the file's earlier content. own is
// the file's entry, and before is what the index had.
func isPutBack(own *overlay.Entry, before []index.Entry) bool {
	return own != nil && own.Flags&overlay.Inert == 0 && own.Unchanged() && stages(before, own.After)
}
