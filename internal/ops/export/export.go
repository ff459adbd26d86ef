package export

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Options name the new branch, and say what may stop the export. workspace.ExportOptions explains the fields.
type Options struct {
	Branch  string
	Message string

	AllowDamaged, AllowDropped bool
}

// Result says what an export did. workspace.Exported explains the fields.
type Result struct {
	Branch, Commit string
	Rewritten      bool
}

// Run puts the workspace on a git branch.
func Run(ctx context.Context, w project.Workspace, o Options) (done Result, _ error) {
	repo, err := w.Project.NeedRepo()
	if err != nil {
		return done, err
	}
	scratch, removeScratch, err := w.Project.Store.Scratch(ctx)
	if err != nil {
		return done, err
	}
	defer removeScratch()
	git := repo.Git("GIT_INDEX_FILE=" + scratch + "/index")
	x := &export{workspace: w, options: o, repo: repo, scratch: scratch, git: git}
	err = control.AtRest(ctx, w, func(h *store.Head) (err error) {
		if h == nil {
			return w.Missing()
		}
		done, err = x.run(ctx, h)
		return err
	})
	return done, err
}

func (x *export) run(ctx context.Context, h *store.Head) (done Result, err error) {
	w := x.workspace
	x.entries, err = w.Project.Store.Layers.Fold(h.Stack)
	if err != nil {
		return done, err
	}
	x.entries = overlay.Relocated(x.entries, h.CopiesAt())
	if err := pending.CheckBranchAtRest(w, h, x.entries); err != nil {
		return done, err
	}
	if err := x.chooseTarget(ctx, h); err != nil {
		return done, err
	}
	done.Branch = pending.ShortName(x.target.ref)
	retry := "ws export" + w.Flag() + " -b " + text.ShellWord(done.Branch)
	allowed := pending.Allowed{Damaged: x.options.AllowDamaged, Dropped: x.options.AllowDropped}
	if err := pending.CheckFit(ctx, w, h, allowed, retry); err != nil {
		return done, err
	}
	if err := x.importObjects(ctx); err != nil {
		return done, err
	}
	if err := x.checkNothingIsLost(ctx); err != nil {
		return done, err
	}
	done.Commit, err = x.commitRest(ctx, h)
	if err != nil {
		return done, err
	}
	if err := x.checkSubmodules(ctx); err != nil {
		return done, err
	}
	done.Rewritten = x.target.found != "" && !x.contains(ctx, done.Commit, x.target.found)
	return done, x.record(ctx, h, done.Commit)
}

// export holds the state of one Run.
type export struct {
	workspace project.Workspace
	options   Options
	repo      gitrepo.Repo
	scratch   string
	git       gitcmd.Git // uses a temporary index
	entries   []overlay.Entry
	staged    index.Index // the workspace's index
	target    target
	parent    string   // the commit of the workspace's HEAD; "" before the first commit
	committed []string // the files that the new commit changes
}

// checkSubmodules refuses to export commits that point at a submodule's commit which only the workspace has. No ref of
// the real submodule would keep that commit, so it would go with the workspace.
func (x *export) checkSubmodules(ctx context.Context) error {
	commits := carry.Carried{Head: carry.HeadMove(x.repo, x.entries)}
	stranded, err := commits.Stranded(ctx, x.repo, x.entries, carry.ThisClone)
	if err != nil || stranded == nil {
		return err
	}
	return fault.New(fault.Blocked,
		"no branch was made: it would point at %v, which only the workspace has", stranded).
		Next("ws apply%[1]s takes the commits of both; or publish that one first: "+
			"ws try%[1]s git -C %[2]s push REMOTE HEAD:refs/heads/NAME",
			x.workspace.Flag(), text.ShellWord(stranded.Path))
}

// importObjects copies the git objects that the workspace's tasks made into the real repository.
func (x *export) importObjects(ctx context.Context) error {
	p, gitDir := x.workspace.Project, x.repo.Common
	var objects []overlay.Entry
	for _, e := range overlay.Beneath(x.entries, gitDir) {
		if gitdir.KindOf(e.Path[len(gitDir)+1:]) == gitdir.Object {
			objects = append(objects, e)
		}
	}
	return p.Store.LockRealFiles(ctx, func() error {
		merged, err := plan.Make(ctx, objects, pending.ReviewOptions(p, nil))
		if err != nil {
			return err
		}
		tx, _ := merged.Transaction(p.Store.NewTransaction())
		event := store.Exported{Workspace: x.workspace.Name, Branch: pending.ShortName(x.target.ref)}
		return pending.Transact(ctx, p, tx, nil, event)
	})
}

// commitRest commits what the task left uncommitted on top of the workspace's HEAD, and returns the new commit. If
// nothing is left, it returns the workspace's HEAD.
func (x *export) commitRest(ctx context.Context, h *store.Head) (string, error) {
	revision := "HEAD"
	if moved := gitmerge.MovedHEAD(x.repo, x.entries); moved != nil {
		at := gitmerge.HEADOf(moved.After)
		revision = cmp.Or(at.Commit, at.Branch)
	}
	parent, err := x.readParent(ctx, revision)
	if err != nil {
		return "", err
	}
	files, err := x.files(ctx, h, parent)
	if err != nil {
		return "", err
	}
	tree, err := x.writeTree(ctx, files)
	if err != nil {
		return "", err
	}
	x.parent = parent
	for _, file := range files {
		x.committed = append(x.committed, x.name(file.Path))
	}
	parents := x.parents(ctx)
	var args []string
	for _, commit := range parents {
		args = append(args, "-p", commit)
	}
	if len(parents) != 1 {
		return x.commit(ctx, h, tree, args...)
	}
	parentTree, err := x.git.Line(ctx, "rev-parse", "--verify", parents[0]+"^{tree}")
	if err == nil && parentTree != tree {
		return x.commit(ctx, h, tree, args...)
	}
	if err == nil && x.options.Message != "" {
		x.workspace.Project.Notify("the task left nothing uncommitted, so no commit has that message")
	}
	return parents[0], err
}

func (x *export) commit(ctx context.Context, h *store.Head, tree string, args ...string) (string, error) {
	// Unlike git commit, git commit-tree doesn't go by this setting.
	signs, err := x.git.Line(ctx, "config", "--type=bool", "--default=false", "commit.gpgSign")
	if err != nil {
		return "", err
	}
	if signs == "true" {
		args = append(args, "-S")
	}
	message := strings.TrimSpace(cmp.Or(x.options.Message, x.message(ctx, h))) + "\n"
	commit, err := x.git.Run(ctx, []byte(message), append([]string{"commit-tree", tree}, args...)...)
	if err != nil {
		return "", fault.New(fault.Failed, "no branch was made: %w", err).
			Next("export again once git commit works here")
	}
	return strings.TrimSpace(commit), nil
}

// readParent fills the temporary index from the commit that revision names, and returns that commit. It returns "" if
// the branch has no commit yet.
func (x *export) readParent(ctx context.Context, revision string) (string, error) {
	parent, _ := x.git.Line(ctx, "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
	if parent == "" && gitstate.IsObjectName(revision) {
		return "", fmt.Errorf("the workspace's commit %s can't be read", revision)
	}
	if parent == "" {
		return "", nil
	}
	if err := gitmerge.CheckWhole(ctx, x.repo, parent); err != nil {
		return "", err
	}
	_, err := x.git.Line(ctx, "read-tree", parent)
	return parent, err
}

// writeTree stores the After versions of files as blobs, puts them into the temporary index, and returns the index's
// tree.
func (x *export) writeTree(ctx context.Context, files []overlay.Entry) (string, error) {
	blobs := make([]overlay.Version, len(files))
	for i := range files {
		blobs[i] = files[i].After
	}
	objects, err := x.repo.StoreBlobs(ctx, blobs, x.scratch)
	if err != nil {
		return "", err
	}
	lines := make([]string, len(files))
	for i, file := range files {
		mode := file.After.Mode
		if !mode.IsRegular() && !mode.IsLink() {
			mode = 0 // which deletes it
		}
		lines[i] = fmt.Sprintf("%o %s\t%s", mode, objects[i], x.name(file.Path))
	}
	_, err = x.git.Run(ctx, gitcmd.Joined(lines), "update-index", "--add", "--replace", "-z", "--index-info")
	if err != nil {
		return "", err
	}
	return x.git.Line(ctx, "write-tree")
}

func (x *export) name(path string) string { return path[len(x.repo.Top)+1:] }
