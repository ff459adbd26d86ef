package gitmerge

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A task that runs git commit -a takes in the user's uncommitted edits. Here those are no changes of the
// workspace's, since the real files have them. Another clone's files don't, and would differ from the commit.

// WithTakenIn returns sorted entries in which whatever the task has staged or committed is a change to the files too.
func WithTakenIn(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry) ([]overlay.Entry, error) {
	part := changed(entries, r.Dir+"/index")
	position := MovedHead(r, entries)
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
		committed, err := h.compare(HeadOf(position.Before).Commit, HeadOf(position.After).Commit)
		if err != nil {
			return nil, err
		}
		base = base.Replacing(committed.from, committed.names)
		before := overlay.WithData(part.After.Mode, base.Encode())
		restated = append(restated, overlay.Entry{
			Path:   part.Path,
			Before: before,
			After:  part.After,
			Flags:  overlay.Virtual | overlay.Rebased,
		})
	}
	files, err := takenInFiles(ctx, r, h, entries, base, staged)
	restated = append(restated, files...)
	overlay.Sort(restated)
	return overlay.Compose(entries, restated), err
}

// takenInFiles returns the files whose entry is missing, or starts from something else than the base index has.
func takenInFiles(
	ctx context.Context, r gitrepo.Repo, h *history, entries []overlay.Entry, base, staged index.Index,
) (files []overlay.Entry, _ error) {
	naming := r.Naming(ctx)
	wanted := index.Index{HashSize: base.HashSize}
	for _, name := range index.Differences(base, staged) {
		from, to := base.Lookup(name), staged.Lookup(name)
		if len(from) > 0 && !index.IsPlainFile(from) || len(to) > 0 && !index.IsPlainFile(to) {
			continue
		}
		e := overlay.Entry{Path: r.Top + "/" + name, Flags: overlay.Rebased}
		var err error
		switch own := changed(entries, e.Path); {
		case own != nil && !startsElsewhere(naming, own.Before, from):
			continue
		case own != nil:
			e.After = own.After
			e.Flags |= own.Flags
		case isPutBack(overlay.Find(entries, e.Path), from, to):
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

// startsElsewhere reports whether a base is known not to be what an index has. Of binary files it can't tell.
func startsElsewhere(naming gitrepo.Naming, base overlay.Version, staged []index.Entry) bool {
	if base.Unknown || base.Mode.Exists() && !base.Mode.IsRegular() {
		return false
	}
	if len(staged) == 0 || !base.Mode.Exists() {
		return base.Mode.Exists() != (len(staged) > 0)
	}
	if _, isText, _ := base.Text(); !isText {
		return false
	}
	object, err := naming.Blob(base)
	return err == nil && object != staged[0].Hex()
}

// isPutBack reports whether a task has staged a change to a file, and then restored the content that was there before.
// own is the entry of that file.
func isPutBack(own *overlay.Entry, before, staged []index.Entry) bool {
	if own == nil || own.Flags&overlay.Inert != 0 || !own.Unchanged() {
		return false
	}
	if index.Same(before, staged) {
		return false
	}
	if len(before) != 1 || !own.After.Mode.Exists() {
		return len(before) == 0 && !own.After.Mode.Exists()
	}
	object, err := gitrepo.NamingFor(before[0].Object).Blob(own.After)
	return err == nil && object == before[0].Hex()
}
