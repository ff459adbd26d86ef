package pending

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// DiscardOptions say which changes Discard drops. workspace.DiscardOptions explains the fields.
type DiscardOptions struct {
	Paths  []string
	DryRun bool
	Purge  bool
	Keep   map[string][]byte
	Expect string
}

func (o DiscardOptions) isPartial() bool { return len(o.Paths)+len(o.Keep) > 0 }

// Discarded reports what Discard did. workspace.Discarded explains the fields.
type Discarded struct {
	Workspace string
	Existed   bool
	Undoable  bool
	Pending   int
	Purged    int
}

// Discard drops some or all of a workspace's pending changes. Dropping all of them reads no layer, so it works on a
// damaged workspace too.
func Discard(ctx context.Context, w project.Workspace, o DiscardOptions) (done Discarded, _ error) {
	done.Workspace = w.Name
	if o.Purge && o.isPartial() {
		return done, fault.New(fault.Usage, "--purge takes no paths: earlier steps still hold those files").
			Next("discard them without it, or purge the whole workspace")
	}
	if !w.Project.Store.Known() {
		_, err := without(w, nil, o.Paths)
		return done, err
	}
	use := control.Dropping
	if o.Purge {
		use = control.Abandoning
	}
	err := use(ctx, w, func(h *store.Head) error {
		e, err := done.plan(ctx, w, h, o)
		if err != nil || o.DryRun {
			return err
		}
		if h != nil || len(e.Purged) > 0 {
			err = w.Project.Store.Record(ctx, e)
		}
		if err != nil || e.Rest != nil || w.Folder().InUse() {
			return err
		}
		if w.Folder().Trash() != nil && o.Purge { // even a rename may need space
			return w.Folder().Delete()
		}
		return nil
	})
	if err == nil && o.Purge && !o.DryRun {
		err = sweep(ctx, w.Project)
	}
	return done, err
}

// plan fills in done, and returns the event that carries out the discard once it is recorded.
func (done *Discarded) plan(
	ctx context.Context, w project.Workspace, h *store.Head, o DiscardOptions,
) (store.Discarded, error) {
	e := store.Discarded{Workspace: w.Name}
	if err := checkExpected(ctx, w, h, o.Expect); err != nil {
		return e, err
	}
	if o.isPartial() {
		var err error
		e.Rest, err = done.dropPaths(ctx, w, h, o)
		if err != nil {
			return e, err
		}
	}
	done.Existed = h != nil
	done.Undoable = len(h.Layers()) > 0 && !o.Purge
	if done.Undoable {
		e.Was = h
	}
	if !o.Purge {
		return e, nil
	}
	ops, err := w.Project.Store.Operations(ctx)
	e.Purged = keepingEarlierStates(ops, w.Name, h)
	done.Purged = len(e.Purged)
	return e, err
}

// keepingEarlierStates returns the rewinds and discards whose undo data holds earlier states of a workspace. If the
// workspace is closed, so that h is nil, they are those of the last workspace with that name. Applies are left out,
// because their undo data is the user's own files.
func keepingEarlierStates(ops []store.Operation, name string, h *store.Head) []store.Operation {
	ops = slices.DeleteFunc(ops, func(op store.Operation) bool { return op.Workspace != name || op.Was == nil })
	if len(ops) == 0 {
		return nil
	}
	last := cmp.Or(h, ops[len(ops)-1].Was)
	return slices.DeleteFunc(ops, func(op store.Operation) bool {
		return op.Kind == store.Apply || op.Was.Since != last.Since
	})
}

// dropPaths returns the head that remains after a partial discard, and counts its changes into done. The head is nil if
// nothing remains, and on a dry run.
func (done *Discarded) dropPaths(
	ctx context.Context, w project.Workspace, h *store.Head, o DiscardOptions,
) (*store.Head, error) {
	entries, err := w.Project.Store.Layers.Fold(h.Layers())
	if err != nil {
		return nil, err
	}
	shown, err := asShown(ctx, w, h, entries, slices.AppendSeq(slices.Clone(o.Paths), maps.Keys(o.Keep)))
	if err != nil {
		return nil, err
	}
	entries = shown.entries
	rest, err := keepParts(ctx, w, h, entries, o.Keep)
	dropped := dropsOf(h)
	if err == nil && len(o.Paths) > 0 {
		rest, err = withoutEverywhere(ctx, w, h, rest, o.Paths, dropped)
	}
	if err != nil {
		return nil, err
	}
	dropped.addBetween(entries, rest)
	rest, err = gitmerge.Unstaged(ctx, w.Project.Repo(), rest, dropped.has)
	if err != nil {
		return nil, err
	}
	done.Pending = countForUser(w.Project.Repo(), rest)
	if o.DryRun {
		return nil, nil
	}
	times := backdating{project: w.Project, stack: h.Layers(), entries: entries}
	if err := times.backdatePending(ctx, rest, nil); err != nil {
		return nil, err
	}
	next, err := shown.remainder(w, h, rest, nil)
	if next == nil || err != nil {
		return nil, err
	}
	next.Dropped = dropped.stillHeld(ctx, w, h, rest)
	return next, times.withdraw(ctx, next, rest, dropped.paths)
}

func checkExpected(ctx context.Context, w project.Workspace, h *store.Head, digest string) error {
	if digest == "" {
		return nil
	}
	entries, err := w.Project.Store.Layers.Fold(h.Layers())
	if err != nil {
		return err
	}
	p, err := reading{workspace: w, head: h}.compare(ctx, Query{}, entries, diff.Neither)
	if err == nil && p.Digest() != digest {
		return fault.New(fault.Conflict, "the changes are no longer those that were reviewed; nothing was discarded").
			Next("look again with: ws review%s", w.Flag())
	}
	return err
}

// keepParts returns entries in which each file in keep has the content given there. That content includes the user's
// edits, so the new entry takes the real file as its base.
func keepParts(
	ctx context.Context, w project.Workspace, h *store.Head, entries []overlay.Entry, keep map[string][]byte,
) ([]overlay.Entry, error) {
	if len(keep) == 0 {
		return entries, nil
	}
	p, err := reading{workspace: w, head: h}.compare(ctx, Query{}, entries, diff.Neither)
	if err != nil {
		return nil, err
	}
	var parts []overlay.Entry
	for _, c := range p.Changes {
		content, isKept := keep[c.Path]
		if !isKept || !c.Divisible() {
			continue
		}
		real, err := c.Old.Read()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", text.Path(p.Name(c.Path)), err)
		}
		before, after := overlay.WithData(c.Old.Mode, real), overlay.WithData(c.New.Mode, content)
		parts = append(parts, overlay.Entry{Path: c.Path, Before: before, After: after, Flags: overlay.Rebased})
	}
	if len(parts) < len(keep) {
		return nil, fault.New(fault.Conflict, "a file that was to be kept in part is not one that the task has edited").
			Next("look again with: ws review%s", w.Flag())
	}
	return overlay.Compose(entries, parts), nil
}

// withoutEverywhere is like without, but paths may also name files that are changed only in a commit or an index. It
// adds those files to dropped.
func withoutEverywhere(
	ctx context.Context, w project.Workspace, h *store.Head, entries []overlay.Entry, paths []string, dropped drops,
) ([]overlay.Entry, error) {
	standIns := onlyInGit(ctx, w, h, entries)
	isStoodInFor := func(e overlay.Entry) bool { return overlay.Find(standIns, e.Path) != nil }
	all := overlay.Compose(slices.DeleteFunc(slices.Clone(entries), isStoodInFor), standIns)
	rest, err := without(w, all, paths)
	dropped.addBetween(standIns, rest)
	untouched := slices.DeleteFunc(slices.Clone(entries), func(e overlay.Entry) bool {
		return !isStoodInFor(e) || overlay.Find(rest, e.Path) == nil
	})
	return overlay.Compose(slices.DeleteFunc(rest, isStoodInFor), untouched), err
}

// without returns entries, less the given paths.
func without(w project.Workspace, entries []overlay.Entry, paths []string) ([]overlay.Entry, error) {
	f, err := newFilter(w, paths, entries)
	if err != nil {
		return nil, err
	}
	if err := f.check(); err != nil {
		return nil, err
	}
	dropped := f.selection()
	if err := dropped.widen(); err != nil {
		return nil, err
	}
	return dropped.others(), nil
}
