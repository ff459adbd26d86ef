package export

import (
	"cmp"
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/state/store"
)

// target is the branch that an export moves.
type target struct {
	ref   string       // in full
	found string       // where the user has it; "" if nowhere
	last  store.Export // the workspace's latest export to it; zero if there is none
	// isOwn means that the workspace's HEAD is on it. The commit of uncommitted work then becomes the workspace's own.
	isOwn bool
	known string // if isOwn, where the user had it when the workspace last took note
}

// chooseTarget sets x.target. Without a name, that is the branch which the workspace is on, or else that of its latest
// export.
func (x *export) chooseTarget(ctx context.Context, h *store.Head) error {
	var at gitstate.HEAD
	if moved := gitmerge.MovedHEAD(x.repo, x.entries); moved != nil {
		at = gitmerge.HEADOf(moved.After)
	}
	t := &x.target
	switch {
	case x.options.Branch != "":
		t.ref = "refs/heads/" + x.options.Branch
	case at.Branch != "" && (at.Branch != x.repo.HEAD().Branch || h.Branch != nil):
		t.ref = at.Branch
	case len(h.Exports) > 0:
		t.ref = string(h.Exports[len(h.Exports)-1].Branch)
	default:
		return fault.New(fault.Usage, "the workspace has no branch of its own").Next("name a new one with --branch")
	}
	t.last = h.ExportTo(t.ref)
	t.isOwn = t.ref == at.Branch && gitmerge.Operation(x.repo, x.entries) == ""
	mayExist := t.last.Commit != ""
	if t.isOwn {
		t.known = gitmerge.KnownValue(x.repo, x.entries, at)
	} else if err := pending.CheckNewBranch(ctx, x.workspace.Project, pending.ShortName(t.ref), mayExist); err != nil {
		return err
	}
	t.found = x.repo.Value(t.ref)
	return pending.CheckNotCheckedOut(ctx, x.repo, t.ref, "switch away from it, or name another with --branch")
}

// checkNothingIsLost refuses to move a branch away from commits that the user has added.
func (x *export) checkNothingIsLost(ctx context.Context) error {
	t := x.target
	if t.found == "" || t.found == t.known || t.found == t.last.Commit {
		return nil
	}
	hint := "export to another branch with --branch"
	if t.isOwn {
		if x.contains(ctx, gitmerge.BranchValue(x.repo, x.entries, t.ref), t.found) {
			return nil
		}
		hint = "ws sync" + x.workspace.Flag() + " takes them in; or " + hint
	}
	return fault.New(fault.Conflict, "nothing was exported: %s has commits of yours that the workspace lacks",
		text.Path(pending.ShortName(t.ref))).Next("%s", hint)
}

func (x *export) contains(ctx context.Context, commit, ancestor string) bool {
	_, err := x.git.Line(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	return err == nil
}

// parents returns those for the commit of uncommitted work. On a branch that is not the workspace's own, the last
// export's commit is one of them, so that a push needs no force. That is so unless the workspace was rebased since.
func (x *export) parents(ctx context.Context) []string {
	last := x.target.last
	buildsOnLast := !x.target.isOwn && x.target.found != "" && last.Commit != last.Parent
	switch {
	case buildsOnLast && last.Parent == x.parent:
		return []string{last.Commit}
	case buildsOnLast && x.contains(ctx, x.parent, last.Parent) && !x.contains(ctx, x.parent, last.Commit):
		return []string{last.Commit, x.parent}
	case x.parent == "":
		return nil
	}
	return []string{x.parent}
}

// record moves the branch, unless the user has moved it meanwhile, and then tells the workspace. After a crash between
// the two, the next export takes the commit for the user's, and loses nothing.
func (x *export) record(ctx context.Context, h *store.Head, commit string) error {
	p, t := x.workspace.Project, x.target
	if _, err := x.repo.Git().Line(ctx, "update-ref", "-m", "ws export", t.ref, commit, t.found); err != nil {
		return err
	}
	next := h.With(h.Stack)
	done := store.Export{Branch: text.Raw(t.ref), Commit: commit, Parent: x.parent, Step: h.Step, Users: t.last.Users}
	if t.found != "" && t.found != cmp.Or(t.last.Commit, h.Base.Commit) {
		done.Users = t.found
	}
	next.NoteExport(done)
	if !t.isOwn {
		return p.Store.Record(ctx, store.Set{Workspace: x.workspace.Name, Head: next})
	}
	data, readErr := fsx.ReadFile(fsx.Disk, x.scratch+"/index")
	written, parseErr := x.repo.ParseIndex(data)
	if err := cmp.Or(readErr, parseErr); err != nil {
		return err
	}
	slices.Sort(x.committed)
	parts := gitmerge.Exported(x.repo, x.entries, commit, x.staged.With(written, x.committed, 0))
	var err error
	next.Stack, err = p.Store.Layers.Cover(h.Stack, parts)
	if err == nil && next.Branch != nil && commit != x.parent { // only the real repository has the new commit
		branch := *next.Branch
		branch.Kept = append(slices.Clip(branch.Kept), commit)
		next.Branch = &branch
		err = pending.Keep(ctx, p, commit)
	}
	if err != nil {
		return err
	}
	if commit == x.parent {
		return p.Store.Record(ctx, store.Set{Workspace: x.workspace.Name, Head: next})
	}
	step := store.Stepped{Workspace: x.workspace.Name, Head: next, Command: store.OwnCommand("export")}
	return p.Store.Record(ctx, step)
}
