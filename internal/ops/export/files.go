package export

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/ops/pending"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// A task starts from the user's working files, which may have lines that are in no commit. So an export does not commit
// the task's file. It makes the task's edit again, in the parent commit's version of the file.

// files returns the files to commit on top of parent. Each entry's After version is the blob.
func (x *export) files(ctx context.Context, h *store.Head, parent string) ([]overlay.Entry, error) {
	x.staged, _ = gitmerge.WorkspaceIndex(x.repo, x.entries) // on an error, no file counts as staged
	entries, err := x.settledEntries(ctx, h)
	if err != nil {
		return nil, err
	}
	changes := x.committable(ctx, entries)
	var names []string
	for _, c := range changes {
		names = append(names, x.name(c.Path))
		if fsx.Base(c.Path) == ".gitattributes" {
			x.workspace.Project.Notify("files are stored by your attributes, and not yet by the task's " +
				text.Path(x.name(c.Path)))
		}
	}
	t := transplant{export: x, made: make([]overlay.Entry, len(changes)), caveats: make([]string, len(changes))}
	var parentErr, anchorErr, conversionErr error
	t.inParent, parentErr = x.repo.Files(ctx, parent, names, x.scratch)
	t.usersIndex, _ = x.repo.Index() // only decides between two caveats
	t.inAnchor = t.inParent
	if moved := gitmerge.MovedHEAD(x.repo, x.entries); moved != nil {
		t.inAnchor, anchorErr = x.repo.Files(ctx, gitmerge.HEADOf(moved.Before).Commit, names, x.scratch)
	}
	t.conversions, conversionErr = gitrepo.Conversions(ctx, x.repo.Git(), names)
	if err := errors.Join(parentErr, anchorErr, conversionErr); err != nil {
		return nil, err
	}
	err = fsx.Parallel(len(changes), func(i int) (err error) {
		t.made[i].Path = changes[i].Path
		t.made[i].After, t.caveats[i], err = t.blobOf(ctx, changes[i])
		return err
	})
	t.tellCaveats()
	return t.made, err
}

// settledEntries returns the workspace's entries, under the new names of any files that the user has renamed. It fails
// if a file still has the conflict markers that a sync wrote.
func (x *export) settledEntries(ctx context.Context, h *store.Head) ([]overlay.Entry, error) {
	options := pending.HeadOptions(x.workspace.Project, h)
	p, err := plan.Make(ctx, x.entries, options)
	if err != nil {
		return nil, err
	}
	for _, c := range p.Conflicts() {
		if c.HasMarkers() {
			return nil, fault.New(fault.Conflict, "%s still has the conflict markers that ws sync wrote",
				text.Path(p.Name(c.Path))).
				Next("edit them away in the workspace, or go back to before the sync with: ws rewind%s STEP",
					x.workspace.Flag())
		}
	}
	entries := slices.Clone(x.entries)
	if gitmerge.MovedHEAD(x.repo, entries) != nil {
		for i := range entries {
			e := &entries[i]
			isDeleted := !e.After.Mode.Exists() && fsx.Beneath(e.Path, x.repo.Top) &&
				len(x.staged.Lookup(x.name(e.Path))) > 0
			// A file that equals its base may still differ from the task's commit, so it must count as a change.
			e.Before.Unknown = e.Before.Unknown || e.Unchanged() && (e.After.Mode.IsRegular() || isDeleted)
		}
		return entries, nil
	}
	return x.followCommittedRenames(ctx, entries, options)
}

// followCommittedRenames moves each entry to the name that the user has given its file. An edit also stays under its
// old name if HEAD still has that name.
func (x *export) followCommittedRenames(
	ctx context.Context, entries []overlay.Entry, o plan.Options,
) ([]overlay.Entry, error) {
	renamed, err := plan.UnderNewNames(ctx, entries, o)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		moved := overlay.Find(renamed, e.Path)
		if !e.After.Mode.IsRegular() || moved.After.Mode.Exists() {
			continue
		}
		if _, err := x.git.Line(ctx, "rev-parse", "-q", "--verify", "HEAD:"+x.name(e.Path)); err == nil {
			*moved = e
		}
	}
	return renamed, nil
}

// committable returns the changes of files that git add would take, or that the task has staged itself.
func (x *export) committable(ctx context.Context, entries []overlay.Entry) []*plan.Change {
	p := x.workspace.Project
	recorded := plan.Recorded(entries, pending.ReviewOptions(p, nil))
	recorded.Classify(ctx)
	ignored := x.ignoredByWorkspace(ctx, recorded)
	x.tellIgnored(recorded, ignored)
	leftOut := 0
	changes := slices.DeleteFunc(recorded.Changes, func(c *plan.Change) bool {
		if c.Scope != plan.Project && c.Scope != plan.Ignored || c.IsDir() || c.Path == x.repo.Top+"/.git" {
			return true
		}
		isIgnored := c.Scope == plan.Ignored || ignored[c.Path]
		if isIgnored && len(x.staged.Lookup(x.name(c.Path))) == 0 {
			return true
		}
		if x.inOtherRepository(c.Path) {
			leftOut++
			return true
		}
		return false
	})
	if leftOut > 0 {
		p.Notify("left out " + text.Count(leftOut, "changed file") + " in submodules or other repositories")
	}
	return changes
}

func (x *export) tellIgnored(p *plan.Plan, ignored map[string]bool) {
	var names []string
	for _, path := range slices.Sorted(maps.Keys(ignored)) {
		if len(x.staged.Lookup(x.name(path))) == 0 {
			names = append(names, text.Path(p.Name(path)))
		}
	}
	if len(names) > 0 {
		x.workspace.Project.Notify("left out, as the workspace's .gitignore says: " + text.Some(names, 3))
	}
}

func (x *export) ignoredByWorkspace(ctx context.Context, p *plan.Plan) map[string]bool {
	rules := gitrepo.IgnoreFiles(x.entries)
	var files []gitrepo.Candidate
	for _, c := range p.Changes {
		if len(rules) > 0 && c.Scope == plan.Project && !c.IsDir() && c.New.Mode.Exists() {
			files = append(files, gitrepo.Candidate{Path: c.Path})
		}
	}
	return x.repo.IgnoredWith(ctx, p.Root, rules, files)
}

func (x *export) inOtherRepository(path string) bool {
	for dir := fsx.Parent(path); fsx.Beneath(dir, x.workspace.Project.Root); dir = fsx.Parent(dir) {
		if fsx.Probe(dir+"/.git").Exists() || overlay.Find(x.entries, dir+"/.git") != nil {
			return true
		}
	}
	return false
}

// transplant works out the blobs of one export, by moving each of the task's edits onto the committed file.
type transplant struct {
	*export
	// inParent and inAnchor hold the files of two commits, by name. The parent is the workspace's HEAD. The anchor is
	// the commit that the task started on, and differs from the parent once the task has committed.
	inParent, inAnchor map[string]overlay.Version
	usersIndex         index.Index
	conversions        map[string]gitrepo.Conversion

	made    []overlay.Entry
	caveats []string // one for each of made; "" if there is none
}

const (
	leftUntracked = "left out, as a file of yours that is in no commit"
	takenWhole    = "taken whole, with any uncommitted edits of yours, since those can't be told from the task's"
	overlapped    = "the task's lines count where you changed the same ones"
)

// blobOf returns what to commit for a change. The first of these that fits counts:
//
//	the task has committed the file    the task's version
//	the task has only touched it       the committed one
//	it is gone, or a link              the task's version
//	what the task found is not known   the task's version, with a caveat
//	the task made it                   the task's version
//	it is in no commit                 nothing, unless the task has renamed or added it
//	otherwise                          the committed one, with the task's edit
func (t transplant) blobOf(ctx context.Context, c *plan.Change) (_ overlay.Version, caveat string, _ error) {
	name := t.name(c.Path)
	oldName := name
	if c.From != nil {
		oldName = t.name(c.From.Path)
	}
	committed := t.inParent[oldName]
	edited, err := t.repo.Blob(ctx, name, t.conversions[name].Over(committed), c.New, t.scratch)
	found := c.Before()
	taskCommitted := !committed.Same(t.inAnchor[oldName])
	switch {
	case err != nil || taskCommitted:
		return edited, "", err
	case t.isUnchanged(c.Path):
		return committed, "", nil // it was only touched
	case !edited.Mode.IsRegular():
		return edited, "", nil
	case found.Unknown:
		return edited, takenWhole, nil
	case !found.Mode.IsRegular():
		return edited, "", nil
	case !committed.Mode.Exists() && (c.From != nil || t.isAddedByTask(name)):
		return edited, takenWhole, nil
	case !committed.Mode.Exists():
		return committed, leftUntracked, nil
	}
	if edited.Mode&0o100 == found.Mode&0o100 && committed.Mode.IsRegular() {
		edited.Mode = committed.Mode
	}
	found, err = t.repo.Blob(ctx, oldName, t.conversions[oldName].Over(committed), found, t.scratch)
	if err != nil {
		return edited, takenWhole, nil // the base's content was not kept
	}
	edited, caveat = remake(found, edited, committed)
	return edited, caveat, nil
}

func (t transplant) isAddedByTask(name string) bool {
	return len(t.staged.Lookup(name)) > 0 && len(t.usersIndex.Lookup(name)) == 0
}

func (t transplant) isUnchanged(path string) bool {
	e := overlay.Find(t.entries, path)
	return e != nil && e.Unchanged()
}

// remake returns committed with the edit that turned found into edited.
func remake(found, edited, committed overlay.Version) (_ overlay.Version, caveat string) {
	switch {
	case found.SameContent(committed):
		return edited, ""
	case found.SameContent(edited):
		committed.Mode = edited.Mode
		return committed, ""
	}
	base, baseIsText, _ := found.Text()
	theirs, theirsIsText, _ := edited.Text()
	onto, ontoIsText, _ := committed.Text()
	if !baseIsText || !theirsIsText || !ontoIsText || !committed.Mode.IsRegular() {
		return edited, takenWhole
	}
	lines, overlaps := diff.Transplant(base, theirs, onto)
	if overlaps > 0 {
		caveat = overlapped
	}
	return overlay.WithData(edited.Mode, lines), caveat
}

func (t transplant) tellCaveats() {
	for _, caveat := range []string{leftUntracked, takenWhole, overlapped} {
		var names []string
		for i := range t.made {
			if t.caveats[i] == caveat {
				names = append(names, text.Path(t.name(t.made[i].Path)))
			}
		}
		if len(names) > 0 {
			t.workspace.Project.Notify(text.Some(names, 5) + ": " + caveat)
		}
	}
}
