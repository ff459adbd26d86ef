// Package branching starts a workspace that keeps a git branch, for "ws new".
//
// A workspace's ground is the files beneath its changes; here, a snapshot of the project that is made to match the
// branch's commit. A head is the record of a workspace's present state. Git's is always written HEAD.
//
// # Invariants
//
//   - The workspace has the commit's files and the user's ignored files, and none of the user's uncommitted edits.
//   - The workspace appears whole, in one record, or not at all.
//   - The real repository gains only a ref under refs/ws, which keeps the commit from git gc.
//
// # Example
//
// The user is on main with an uncommitted edit in a, and runs ws new fix --from v1. In a throwaway workspace on a
// snapshot, git cleans the tree and checks out v1 as the branch fix. Git does that itself, so that filters, attributes,
// sparse patterns and submodules come out as they would in any checkout. The files that git has changed, a among them,
// then become a layer of the new workspace's ground, so a review does not list them as changes.
//
// If the project is a clean checkout of the commit already, the snapshot is the ground, and no sandbox is needed.
package branching

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// checkOut is the script that takes the project to the commit $2, as the branch $1.
//
// It cleans before it checks out, so that the user's present ignore rules decide which untracked files stay.
//
// Git rewrites only those files whose content differs from the commit's, which could leave the others with the wrong
// line endings or filters. So the script first removes every tracked file if any .gitattributes differs, and also
// removes each file that should have CRLF and has LF.
const checkOut = `git() { command git -c core.hooksPath=/dev/null "$@"; }
git clean -qfd
recurse=--no-recurse-submodules
if test -f .gitmodules; then
	recurse=--recurse-submodules
	git submodule -q foreach --recursive 'git reset -q --hard; git clean -qfd'
fi
attributes=':(glob)**/.gitattributes'
git diff-index --cached --quiet "$2" -- "$attributes" && git diff-files --quiet "$attributes" ||
	git ls-files -z | xargs -0 rm -f -- 2>/dev/null || true
if grep -qs eol=crlf .gitattributes; then
	git ls-files -z --eol ':(attr:eol=crlf)' | grep -z '^[^ ]* *w/lf' | cut -zf2- | xargs -0 rm -f --
fi
git checkout -qf $recurse -B "$1" "$2" --`

// WorkspaceName returns the name of the workspace that keeps a branch. A workspace's name can't hold a slash.
func WorkspaceName(branch string) string { return strings.ReplaceAll(branch, "/", "-") }

// New makes the workspace w, on the branch name. If the user has no such branch, the branch starts at the revision
// from, or at HEAD if from is "".
func New(ctx context.Context, w project.Workspace, name, from string) error {
	p := w.Project
	branch, start, err := choose(ctx, w, name, from)
	if err != nil {
		return err
	}
	record := func(h *store.Head) error {
		if err := pending.Keep(ctx, p, start); err != nil {
			return err
		}
		h.Branch = branch
		h.Base = store.Base{Branch: branch.Upstream, Commit: start}
		command := store.OwnCommand("new")
		command.Argv = append(command.Argv, text.Raw(name))
		defer p.Store.SyncSoon()
		return p.Store.Update(ctx, func(l *store.Ledger) error {
			if l.Head(w.Name) != nil || w.Folder().InUse() {
				return pending.NameTaken(w.Name)
			}
			return l.Record(store.Stepped{Workspace: w.Name, Head: h, Command: command})
		})
	}
	var clean *store.Head
	err = p.Store.KeepLayers(ctx, func() (err error) {
		clean, err = startClean(ctx, w, string(branch.Name), start)
		if err != nil || clean == nil {
			return err
		}
		return record(clean)
	})
	if err != nil || clean != nil {
		return err
	}
	return startByCheckout(ctx, p, name, start, record)
}

// startByCheckout has git check out the commit start as the branch name, in a throwaway workspace. It calls record with
// the branch's head, while the head's layers can't be collected.
func startByCheckout(
	ctx context.Context, p *project.Project, name, start string, record func(*store.Head) error,
) error {
	slot, release, err := p.Store.Slot(store.ForReplay)
	if err != nil {
		return err
	}
	defer release()
	aside := project.Workspace{Project: p, Name: slot}
	closeAside := func(*store.Head) error {
		return p.Store.Record(context.WithoutCancel(ctx), store.Set{Workspace: slot})
	}
	if err := control.WhenAtRest(ctx, aside, closeAside); err != nil { // a killed ws may have left it open
		return err
	}
	defer closeAside(nil) // if this fails, the next garbage collection closes the throwaway workspace
	users := p.Repo().HEAD()
	if err := runCheckout(ctx, aside, name, start); err != nil {
		return err
	}
	return control.AtRest(ctx, aside, func(made *store.Head) error {
		h, err := headFrom(p, made, users)
		if err != nil {
			return err
		}
		return record(h)
	})
}

// choose checks what the user has asked for, and returns the branch and the commit that it is at.
func choose(ctx context.Context, w project.Workspace, name, from string) (_ *store.Branch, start string, _ error) {
	p := w.Project
	repo, err := p.NeedRepo()
	if err != nil {
		return nil, "", err
	}
	if repo.Top != p.Root {
		return nil, "", fault.New(fault.Usage, "the project is only a part of its repository").
			Next("a branch is all of it, so add --project %s", text.ShellWord(repo.Top))
	}
	state, err := p.Store.Current(ctx)
	if err == nil && state.Head(w.Name) != nil {
		err = pending.NameTaken(w.Name)
	}
	ref := "refs/heads/" + name
	inUse := make(chan error, 1)
	go func() {
		inUse <- pending.CheckNotCheckedOut(ctx, repo, ref, "choose another name, or switch away from it")
	}()
	if err := cmp.Or(err, pending.CheckNewBranch(ctx, p, name, true), <-inUse); err != nil {
		return nil, "", err
	}
	upstream, onto, err := resolve(ctx, repo, from)
	if err != nil {
		return nil, "", err
	}
	start = cmp.Or(repo.Value(ref), onto)
	if start != onto {
		onto, _ = repo.Git().Line(ctx, "merge-base", start, onto) // histories may have nothing in common
		onto = cmp.Or(onto, start)
	}
	if upstream == ref {
		upstream = repo.HEAD().Branch
	}
	branch := store.Branch{Name: text.Raw(ref), Upstream: text.Raw(upstream), Onto: onto, Kept: []string{start}}
	return &branch, start, nil
}

// resolve returns the commit that a revision names, and the full name of the branch if the revision is one.
func resolve(ctx context.Context, repo gitrepo.Repo, revision string) (branch, commit string, _ error) {
	if head := repo.HEAD(); revision == "" && head.Commit != "" {
		return head.Branch, head.Commit, nil
	}
	revision = cmp.Or(revision, "HEAD")
	commit, err := repo.Git().Line(ctx, "rev-parse", "-q", "--verify", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return "", "", fault.New(fault.Usage, "%q names no commit", revision).
			Next("give --from a branch, a tag or a commit that this repository has")
	}
	full, _ := repo.Git().Line(ctx, "rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", revision)
	if fsx.Beneath(full, "refs/heads") || fsx.Beneath(full, "refs/remotes") {
		branch = full
	}
	return branch, commit, nil
}

// sandboxed returns a command that runs on a snapshot, under the standard profile and in no image, whatever the project
// is configured to use. Git needs the user's own configuration for a checkout, and the standard profile shows that.
func sandboxed(w project.Workspace, argv ...string) session.Command {
	return session.Command{
		Argv:           argv,
		Dir:            w.Project.Root,
		Sandbox:        session.Overrides{Settings: policy.Settings{Profile: policy.Standard, Image: policy.NoImage}},
		PreferSnapshot: true,
		StartsBranch:   true,
	}
}

// runCheckout runs the script checkOut.
func runCheckout(ctx context.Context, aside project.Workspace, name, commit string) error {
	var output bytes.Buffer
	command := sandboxed(aside, "/bin/sh", "-ec", checkOut, "sh", name, commit)
	command.Label = []string{"git", "checkout", "-B", name, commit}
	command.Stdout = &output
	command.Stderr = &output
	result, err := session.Run(ctx, aside, command)
	if err == nil && result.ExitCode != 0 {
		return fault.New(fault.Failed, "git could not check out %.12s: %.500s", commit,
			text.Line(strings.TrimSpace(output.String())+result.Problem)).Next("remove the cause, and try again")
	}
	return err
}

// headFrom returns the new workspace's head. Its ground has the files that git has left in the throwaway workspace,
// whose head is made. The argument users is where the user's HEAD was before the checkout.
func headFrom(p *project.Project, made *store.Head, users gitstate.HEAD) (*store.Head, error) {
	layers, repo := p.Store.Layers, p.Repo()
	entries, err := layers.Fold(made.Layers())
	if err != nil || gitmerge.MovedHEAD(repo, entries) == nil {
		return nil, cmp.Or(err, errors.New("you switched to that branch meanwhile"))
	}
	var files []overlay.Entry
	for _, e := range entries {
		if fsx.Beneath(e.Path, p.Root) && repo.Owner(e.Path, true) == "" {
			files = append(files, overlay.Entry{Path: e.Path, After: e.After})
		}
	}
	h := &store.Head{Boot: made.Boot, Updated: time.Now().UTC()}
	h.Ground, err = made.Ground.Lasting().With(layers, files)
	if err != nil {
		return nil, err
	}
	h.Stack, err = layers.Cover(nil, gitmerge.BranchStart(repo, entries, users))
	return h, err
}
