package syncing

import (
	"cmp"
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// rebaseBranch is a sync for a workspace that keeps a branch. It takes in the commits that the user has added to that
// branch, and then rebases onto the upstream. The user's uncommitted edits play no part.
func (s *syncing) rebaseBranch(ctx context.Context) error {
	p, branch := s.workspace.Project, *s.head.Branch
	if err := pending.CheckBranchAtRest(s.workspace, s.head, s.entries); err != nil {
		return err
	}
	at := gitmerge.HEADOf(gitmerge.MovedHEAD(s.repo, s.entries).After)
	if at.Branch == "" {
		return fault.New(fault.Conflict, "the workspace is on no branch").
			Next("git switch to one in ws shell%s", s.workspace.Flag())
	}
	u, err := s.upstream(ctx)
	if err != nil {
		return err
	}
	users, known := s.repo.Value(at.Branch), gitmerge.KnownValue(s.repo, s.entries, at)
	if users != "" && len(u.Objects) == 0 {
		if common, _ := s.repo.Git().Line(ctx, "merge-base", users, u.Commit); common == "" {
			return fault.New(fault.Conflict, "nothing was rebased: %s and %s have no commit in common",
				text.Path(pending.ShortName(at.Branch)), text.Path(pending.ShortName(u.Name))).
				Next("if it is meant to go there, git rebase --onto in ws shell%s does that", s.workspace.Flag())
		}
	}
	if users != "" && users != known && users != s.head.ExportTo(at.Branch).Commit {
		if err := s.rebaseOnto(ctx, users, known, users); err != nil {
			return err
		}
	}
	if len(u.Objects) == 0 {
		err = pending.Keep(ctx, p, u.Commit)
	} else {
		err = s.borrow(u.Objects)
	}
	if err != nil {
		return err
	}
	branch.Upstream = text.Raw(u.Name)
	if !slices.Contains(branch.Kept, u.Commit) {
		branch.Kept = append(slices.Clip(branch.Kept), u.Commit)
	}
	s.head.Branch = &branch
	if err := s.rebaseOntoUpstream(ctx, u, users); err != nil {
		return err
	}
	return s.moveGround(ctx, u)
}

// rebaseOntoUpstream replays the workspace's own commits on the upstream, unless the upstream has merged them.
func (s *syncing) rebaseOntoUpstream(ctx context.Context, u pending.Upstream, users string) error {
	parting, err := pending.PartingOf(ctx, s.workspace.Project, s.head, s.entries, u)
	if err != nil || parting.Fork == u.Commit {
		return err
	}
	last := s.head.Branch.Onto
	if parting.IsMerged { // after a squash, each commit would collide with the sum of them all
		last = parting.At.Commit
	}
	beneath := text.Convert[string](s.head.Branch.Beneath)
	if err := s.cover(gitmerge.Unstacked(ctx, s.repo, s.entries, beneath)); err != nil {
		return err
	}
	return s.rebaseOnto(ctx, u.Commit, last, users)
}

// upstream returns the branch to rebase onto. If the workspace came from none, or that is gone, it is the user's.
func (s *syncing) upstream(ctx context.Context) (pending.Upstream, error) {
	u, err := pending.UpstreamOf(ctx, s.workspace.Project, s.head)
	if err != nil || u.Commit != "" {
		return u, err
	}
	users := s.repo.HEAD()
	if users.Branch == "" || users.Commit == "" || users.Branch == string(s.head.Branch.Name) {
		return u, fault.New(fault.Usage, "there is no branch to rebase onto").Next("git switch to one, and sync again")
	}
	s.workspace.Project.Notify("the workspace has no branch that it came from, so it goes onto yours, " +
		text.Path(pending.ShortName(users.Branch)))
	return pending.Upstream{Name: users.Branch, Commit: users.Commit}, nil
}

// borrow gives the workspace the objects that it lacks of another workspace's.
func (s *syncing) borrow(objects []overlay.Entry) error {
	return s.cover(slices.DeleteFunc(slices.Clone(objects), func(e overlay.Entry) bool {
		return overlay.Find(s.entries, e.Path) != nil
	}))
}

// cover adds sorted entries to the head. They are recorded with whatever is recorded next.
func (s *syncing) cover(entries []overlay.Entry) error {
	stack, err := s.workspace.Project.Store.Layers.Cover(s.head.Stack, entries)
	if err != nil {
		return err
	}
	return s.use(s.head.With(stack))
}

// rebaseOnto replays the workspace's commits since last on the commit onto, unless the workspace has that commit.
func (s *syncing) rebaseOnto(ctx context.Context, onto, last, users string) error {
	r, isNeeded := gitmerge.ReplayOnto(ctx, s.repo, s.entries, onto, last, users)
	if !isNeeded {
		return nil
	}
	if err := s.replayOne(ctx, r); err != nil {
		s.done.Conflicts = append(s.done.Conflicts, r.Branch)
		return err
	}
	s.done.Replayed = []string{pending.ShortName(r.Branch)}
	return nil
}

// moveGround makes the upstream's commit the workspace's ground, so that what came with it is no change.
func (s *syncing) moveGround(ctx context.Context, u pending.Upstream) error {
	p, branch := s.workspace.Project, *s.head.Branch
	parting, err := pending.PartingOf(ctx, p, s.head, s.entries, u)
	if err != nil {
		return err
	}
	for _, c := range plan.Recorded(s.entries, pending.HeadOptions(p, s.head)).Conflicts() {
		s.done.Marked = append(s.done.Marked, c.Path[len(p.Root)+1:])
	}
	var files []overlay.Entry
	for _, e := range parting.Entries {
		if !e.Before.Unknown && fsx.Beneath(e.Path, p.Root) && s.repo.Owner(e.Path, true) == "" {
			files = append(files, overlay.Entry{Path: e.Path, After: e.Before})
		}
	}
	// Only another workspace has the upstream, so a task could not name it otherwise.
	ref := s.repo.Common + "/" + u.Name
	if e := overlay.Find(s.entries, ref); len(u.Objects) > 0 && (e == nil || e.Unchanged()) {
		parting.Entries = overlay.Compose(parting.Entries, []overlay.Entry{gitmerge.Part(ref, "", u.Commit+"\n")})
	}
	stack, stackErr := p.Store.Layers.Cover(s.head.Stack, parting.Entries)
	next := s.head.With(stack)
	next.Ground, err = next.Ground.With(p.Store.Layers, files)
	if err := cmp.Or(stackErr, err); err != nil {
		return err
	}
	branch.Onto = u.Commit
	next.Branch = &branch
	return p.Store.Record(ctx, store.Set{Workspace: s.workspace.Name, Head: next})
}

// checkCarried refuses a rebase if uncommitted work collides with it in a way that conflict markers can't show. moved
// holds the entries that the rebase would record. An export would commit such a file over the upstream's version.
func (s *syncing) checkCarried(moved []overlay.Entry) error {
	var names []string
	for _, e := range moved {
		was := overlay.Find(s.entries, e.Path)
		if e.Before.Unknown && !e.IsGitPart() && (was == nil || !was.Before.Unknown) {
			names = append(names, text.Path(e.Path[len(s.repo.Top)+1:]))
		}
	}
	if len(names) == 0 || s.head.Branch == nil {
		return nil
	}
	return fault.New(fault.Conflict, "nothing was rebased: new commits collide with the uncommitted changes to %s",
		text.Some(names, 5)).Next("commit those changes in ws shell%s, or take them back, and sync again",
		s.workspace.Flag())
}
