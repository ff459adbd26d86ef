package pending

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Upstream is the branch that a workspace's branch came from.
type Upstream struct {
	Name   string // in full; "" if there is none
	Commit string // where it is now; "" if it is gone
	// Objects has the git objects of the workspace that keeps the upstream, if one does.
	Objects []overlay.Entry
}

// UpstreamOf returns the upstream of a workspace. For a branch that a task has made, that is the branch on which the
// workspace began. A fork's upstream is kept by another workspace, and counts as being where that workspace has it.
func UpstreamOf(ctx context.Context, p *project.Project, h *store.Head) (Upstream, error) {
	repo := p.Repo()
	u := Upstream{Name: string(h.Base.Branch)}
	if h.Branch != nil {
		u.Name = string(h.Branch.Upstream)
	}
	if u.Name == "" {
		return u, nil
	}
	u.Commit = repo.Value(u.Name)
	state, err := p.Store.Current(ctx)
	if keeper := state.Keeping(u.Name); err == nil && keeper != "" {
		entries, err := p.Store.Layers.Fold(state.Head(keeper).Stack)
		if head := gitmerge.MovedHEAD(repo, entries); head != nil {
			u.Commit = cmp.Or(gitmerge.BranchValue(repo, entries, u.Name), u.Commit)
			u.Objects = slices.DeleteFunc(entries, func(e overlay.Entry) bool {
				return repo.KindAt(e.Path) != gitdir.Object || !e.After.Mode.Exists()
			})
		}
		return u, err
	}
	return u, err
}

// PartingOf says how a workspace with some entries stands to its upstream. It is zero if no task has moved HEAD.
func PartingOf(
	ctx context.Context, p *project.Project, h *store.Head, entries []overlay.Entry, u Upstream,
) (gitmerge.Parting, error) {
	if gitmerge.MovedHEAD(p.Repo(), entries) == nil {
		return gitmerge.Parting{}, nil
	}
	onto := cmp.Or(h.Branch, &store.Branch{}).Onto
	ground := h.Ground.Files(p.Store.Layers)
	parting, err := gitmerge.FindParting(ctx, p.Repo(), overlay.Compose(u.Objects, entries), ground, u.Commit, onto)
	if err != nil {
		return parting, fault.New(fault.Failed, "the workspace can't be compared with its upstream: %w", err).
			Next("ws review --step N shows what each step did")
	}
	if h.Branch != nil && parting.At.Branch != string(h.Branch.Name) {
		parting.IsMerged = false // that is true only of where a task has switched to
	}
	return parting, nil
}

// CheckBranchAtRest fails if a workspace keeps a branch, and git is in the middle of something there. Its HEAD and its
// files are then not the branch's, and may have conflict markers.
func CheckBranchAtRest(w project.Workspace, h *store.Head, entries []overlay.Entry) error {
	if h.OnBranch() == nil {
		return nil
	}
	repo := w.Project.Repo()
	if operation := gitmerge.Operation(repo, entries); operation != "" {
		return fault.New(fault.Conflict, "a %s is in progress in workspace %q", operation, w.Name).
			Next("in ws shell%s, git status says how to go on with it, or how to give up", w.Flag())
	}
	if gitmerge.MovedHEAD(repo, entries) == nil {
		return errNoHEAD()
	}
	return nil
}

func errNoHEAD() error {
	return fault.New(fault.Failed, "the workspace's branch is not in the project's repository").
		Next("if the repository has moved, run git worktree repair or move it back; if a task deleted it, ws rewind")
}

// checkLandable refuses to apply a branch that would bring back commits which its upstream has dropped. Those are not
// the branch's own, so its review does not show them.
func checkLandable(ctx context.Context, w project.Workspace, h *store.Head, entries []overlay.Entry) error {
	if err := CheckBranchAtRest(w, h, entries); err != nil || h.OnBranch() == nil {
		return err
	}
	u, err := UpstreamOf(ctx, w.Project, h)
	if err != nil || u.Commit == "" {
		return err
	}
	all := overlay.Compose(u.Objects, entries)
	if gitmerge.RestoresDropped(ctx, w.Project.Repo(), all, u.Commit, h.Branch.Onto) {
		return fault.New(fault.Conflict, "nothing was applied: the workspace is built on commits that %s no longer has",
			text.Path(ShortName(u.Name))).Next("ws sync%s rebases it without them", w.Flag())
	}
	return nil
}

// ownBranches returns the branches that belong to a workspace; nil unless the workspace keeps one.
func ownBranches(h *store.Head) []string {
	if b := h.OnBranch(); b != nil {
		return append(text.Convert[string](b.Beneath), string(b.Name))
	}
	return nil
}

// Standing says where a workspace's branch stands. workspace.Branch explains the fields.
type Standing struct {
	Name, Upstream string
	Ahead, Behind  int
	Merged         bool
}

// ShortName returns the name by which users know a branch.
func ShortName(ref string) string {
	return strings.TrimPrefix(strings.TrimPrefix(ref, "refs/heads/"), "refs/remotes/")
}

func standingOf(parting gitmerge.Parting, u Upstream) *Standing {
	if parting.At.Commit == "" {
		return nil
	}
	return &Standing{ShortName(parting.At.Branch), ShortName(u.Name), parting.Ahead, parting.Behind, parting.IsMerged}
}

// pullRequest returns the workspace's commits and uncommitted work since it parted from its upstream.
func (r reading) pullRequest(
	ctx context.Context, q Query, entries []overlay.Entry,
) (*plan.Plan, *Standing, error) {
	p := r.workspace.Project
	options := HeadOptions(p, r.head)
	if r.head == nil {
		return plan.Empty(options), nil, nil
	}
	u, err := UpstreamOf(ctx, p, r.head)
	if err != nil {
		return nil, nil, err
	}
	parting, err := PartingOf(ctx, p, r.head, entries, u)
	if err != nil {
		return nil, nil, err
	}
	if parting.At.Commit != "" {
		beneath := cmp.Or(r.head.Branch, &store.Branch{}).Beneath
		entries = parting.PullRequest(p.Repo(), entries, text.Convert[string](beneath))
	}
	f, err := applyFilter(ctx, r.workspace, q.Paths, q.NoIgnored, entries)
	if err != nil {
		return nil, nil, err
	}
	shown := plan.Recorded(f.chosen(), options)
	shown.GitState.Describe(p.Repo(), f.chosen())
	return shown, standingOf(parting, u), nil
}

// CheckNewBranch fails unless git could have a branch of some name, and no workspace keeps one. With mayExist, the user
// may have the branch already.
func CheckNewBranch(ctx context.Context, p *project.Project, name string, mayExist bool) error {
	git := p.Repo().Git()
	if _, err := git.Line(ctx, "check-ref-format", "refs/heads/"+name); err != nil || name[0] == '-' || name == "HEAD" {
		return fault.New(fault.Usage, "%q is not a branch name", name).Next("choose one that git would take")
	}
	// Git can't have both the branches a and a/b.
	first, _, _ := strings.Cut(name, "/")
	related, _ := git.Line(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/"+first) // then git refuses
	for other := range strings.FieldsSeq(related) {
		if (other != name || !mayExist) && (fsx.Within(other, name) || fsx.Within(name, other)) {
			return fault.New(fault.Usage, "there is already a branch %q", other).Next("choose another name")
		}
	}
	state, err := p.Store.Current(ctx)
	for _, keeper := range state.Names() {
		kept := ShortName(string(cmp.Or(state.Head(keeper).Branch, &store.Branch{}).Name))
		if kept != "" && (fsx.Within(kept, name) || fsx.Within(name, kept)) {
			return fault.New(fault.Usage, "workspace %q keeps the branch %q", keeper, kept).
				Next("work there with -w %s, or choose another name", keeper)
		}
	}
	return err
}

// CheckNotCheckedOut fails if the user has a branch checked out, in the project or in a linked worktree.
func CheckNotCheckedOut(ctx context.Context, repo gitrepo.Repo, branch, hint string) error {
	where, err := repo.Git().Line(ctx, "for-each-ref", "--format=%(worktreepath)", branch)
	if where != "" || repo.HEAD().Branch == branch {
		return fault.New(fault.Usage, "the branch %s is checked out, in %s", text.Path(ShortName(branch)),
			text.Path(cmp.Or(where, repo.Top))).Next("%s", hint)
	}
	return err
}

// Keep has a ref keep a commit from the user's git gc, for as long as a workspace lists the commit in Branch.Kept.
// The caller must keep layers from being collected until the workspace does.
func Keep(ctx context.Context, p *project.Project, commit string) error {
	prefix, err := p.Store.RefPrefix(true)
	if err == nil && p.Repo().Value(prefix+commit) == "" {
		_, err = p.Repo().Git().Line(ctx, "-c", "core.hooksPath=/dev/null", "update-ref", prefix+commit, commit)
	}
	return err
}

// releaseCommits deletes the refs of Keep that no workspace needs any more.
func releaseCommits(ctx context.Context, p *project.Project) error {
	prefix, _ := p.Store.RefPrefix(false) // reading it never fails
	if prefix == "" || p.Repo().Top == "" {
		return nil
	}
	return p.Store.WhileNoneRuns(ctx, func() error {
		kept, keptErr := p.Store.KeptCommits(ctx)
		refs, refsErr := p.Repo().Git().Line(ctx, "for-each-ref", "--format=delete %(refname)", prefix)
		deletions := slices.DeleteFunc(strings.Split(refs, "\n"), func(line string) bool {
			return line == "" || kept[fsx.Base(line)]
		})
		if err := cmp.Or(keptErr, refsErr); err != nil || len(deletions) == 0 {
			return err
		}
		git := p.Repo().Git()
		_, err := git.Run(ctx, gitcmd.Lines(deletions), "-c", "core.hooksPath=/dev/null", "update-ref", "--stdin")
		return err
	})
}

// stacked returns a copy of a head that keeps a branch, on a new branch that starts where the old one is.
func stacked(p *project.Project, h *store.Head, branch text.Raw) (*store.Head, error) {
	entries, err := p.Store.Layers.Fold(h.Stack)
	if err != nil {
		return nil, err
	}
	if gitmerge.MovedHEAD(p.Repo(), entries) == nil {
		return nil, errNoHEAD()
	}
	stack, err := p.Store.Layers.Cover(h.Stack, gitmerge.OnNewBranch(p.Repo(), entries, string(branch)))
	next := h.With(stack)
	next.Exports = nil
	next.Branch = &store.Branch{
		Name:     branch,
		Upstream: h.Branch.Name,
		Beneath:  append(slices.Clip(h.Branch.Beneath), h.Branch.Name),
		Onto:     gitmerge.HEADOf(gitmerge.MovedHEAD(p.Repo(), entries).After).Commit,
		Kept:     h.Branch.Kept,
	}
	return next, err
}

// Rename gives a workspace another name. Its branch, if it keeps one, stays as it is.
func Rename(ctx context.Context, from, to project.Workspace) error {
	s := from.Project.Store
	if !s.Known() {
		return from.Missing()
	}
	if to.Name == from.Name {
		return NameTaken(to.Name)
	}
	return control.OnlyAtRest(ctx, from, func(h *store.Head) error {
		if h == nil {
			return from.Missing()
		}
		if fsx.Held(s.MountFile(from.Name)) {
			return fault.New(fault.Running, "workspace %q is mounted", from.Name).Next("ws unmount%s", from.Flag())
		}
		return s.Update(ctx, func(l *store.Ledger) error {
			if l.Head(to.Name) != nil || to.Folder().InUse() {
				return NameTaken(to.Name)
			}
			if err := l.Record(store.Renamed{Workspace: to.Name, From: from.Name, Head: h}); err != nil {
				return err
			}
			return cmp.Or(from.Folder().MoveTo(to.Folder()), s.MoveConversations(from.Name, to.Name))
		})
	})
}
