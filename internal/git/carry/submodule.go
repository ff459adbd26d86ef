package carry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A commit holds only the name of a submodule's commit. That commit's objects are in the submodule's own repository,
// which is not carried. So work can leave a workspace and point at a commit that its receiver can never get. This file
// finds such pointers, much as git push --recurse-submodules=check does.

// Pointer says at which commit a submodule, or a nested repository, is.
type Pointer struct {
	Path   string // relative to the top of the working tree
	Commit string
}

func (p Pointer) String() string {
	return fmt.Sprintf("the commit %.10s of the submodule %s", p.Commit, text.Path(p.Path))
}

// Receiver says where work is going.
type Receiver int

// The receivers.
const (
	ThisClone  Receiver = iota // it has all that the real submodules have, and can fetch from their remotes
	OtherClone                 // it can only fetch from their remotes
)

// Stranded returns a pointer, in the commits or staged files of c, whose commit the receiver can't get. It returns nil
// if there is none. entries are the workspace's, sorted.
func (c Carried) Stranded(
	ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, to Receiver,
) (*Pointer, error) {
	pointers, err := c.newPointers(ctx, r, entries)
	if err != nil || len(pointers) == 0 {
		return nil, err
	}
	stores := storesWithNewObjects(r, entries)
	for _, p := range pointers {
		if real := r.At(r.Top + "/" + p.Path); real.Top != "" && to == OtherClone {
			stores[real.Common] = true
		}
	}
	for _, store := range slices.Sorted(maps.Keys(stores)) {
		if stranded, err := strandedIn(ctx, r, store, entries, pointers, to); stranded != nil || err != nil {
			return stranded, err
		}
	}
	return nil, nil
}

// newPointers returns the pointers that c's commits and staged files set, except those of the commits that c starts
// from. The latest comes first.
func (c Carried) newPointers(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry) (all []Pointer, _ error) {
	for _, staged := range c.Staged {
		for _, value := range staged.To {
			if fields := strings.Fields(value); fields[0] == submoduleMode {
				all = append(all, Pointer{staged.Name, fields[1]})
			}
		}
	}
	tips, starts := Carried{Head: c.Head, Refs: c.Refs}.Objects()
	if len(tips) == 0 {
		return all, nil
	}
	starts = append(starts, strings.Fields(r.HEAD().Commit)...)
	packer, err := NewPacker(ctx, r, entries, tips, starts)
	if err != nil {
		return nil, err
	}
	defer packer.Close()
	git := packer.lender.Git
	commits, err := git.Run(ctx, packer.revs, "rev-list", "--stdin")
	if err != nil || commits == "" {
		return all, err
	}
	changes, err := git.Run(ctx, []byte(commits), "diff-tree", "--stdin", "-r", "-m", "--root", "--no-commit-id",
		"--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
	for _, change := range gitrepo.ParseRawDiff(changes) {
		if change.New.Mode == index.SubmoduleMode {
			all = append(all, Pointer{change.Name, change.New.Object})
		}
	}
	return slices.DeleteFunc(all, func(p Pointer) bool { return p.isInAny(ctx, git, starts) }), err
}

func (p Pointer) isInAny(ctx context.Context, git gitcmd.Git, commits []string) bool {
	return slices.ContainsFunc(commits, func(commit string) bool {
		there, _ := git.Line(ctx, "rev-parse", "-q", "--verify", commit+":"+p.Path) // it may lack the path
		return there == p.Commit
	})
}

// storesWithNewObjects returns the git directories, other than the project's own, to which tasks have added objects.
func storesWithNewObjects(r gitrepo.Repo, entries []overlay.Entry) map[string]bool {
	exists := func(path string) bool { return overlay.Find(entries, path) != nil || gitdir.IsReal(path) }
	stores := map[string]bool{}
	for _, e := range entries {
		if !e.After.Mode.IsRegular() || !strings.Contains(e.Path, "/objects/") {
			continue
		}
		if dir, rel := r.Split(e.Path, exists); dir != r.Common && gitdir.KindOf(rel) == gitdir.Object {
			stores[dir] = true
		}
	}
	return stores
}

// strandedIn returns the first of the pointers whose commit is in the git directory store, and that the receiver can't
// get.
func strandedIn(
	ctx context.Context, r gitrepo.Repo, store string, entries []overlay.Entry, pointers []Pointer, to Receiver,
) (*Pointer, error) {
	submodule := r
	submodule.Common = store
	lender, err := gitmerge.NewLender(submodule, entries, len(pointers[0].Commit)/2)
	if err != nil {
		return nil, err
	}
	defer lender.Close()
	real := r.GitIn(r.Top, "GIT_DIR="+store, "GIT_WORK_TREE="+r.Top) // its own working tree may be gone
	fetchable, err := remoteTips(ctx, real, store, entries)
	if err != nil {
		return nil, err
	}
	for _, p := range pointers {
		if _, err := real.Line(ctx, "cat-file", "-e", p.Commit); err == nil && to == ThisClone {
			continue
		}
		revs := gitcmd.Lines(append([]string{p.Commit}, fetchable...))
		unpublished, err := lender.Git.Run(ctx, revs, "rev-list", "--ignore-missing", "-n1", "--stdin")
		if unpublished != "" || err != nil {
			return &p, err
		}
	}
	return nil, nil
}

// remoteTips returns the commits of a git directory's remote-tracking branches, both the user's and the workspace's.
// Each has a ^ in front, which tells git to leave its history out.
func remoteTips(
	ctx context.Context, real gitcmd.Git, store string, entries []overlay.Entry,
) (tips []string, err error) {
	if fsx.Probe(store + "/HEAD").Exists() {
		var listed string
		listed, err = real.Run(ctx, nil, "for-each-ref", "--format=^%(objectname)", "refs/remotes")
		tips = strings.Fields(listed)
	}
	for _, commit := range gitmerge.RemoteTips(entries, store) {
		tips = append(tips, "^"+commit)
	}
	return tips, err
}
