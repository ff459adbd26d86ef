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
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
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

// Run puts the workspace on a new git branch, and returns the commit at the branch's tip.
func Run(ctx context.Context, w project.Workspace, o Options) (commit string, _ error) {
	repo, err := w.Project.NeedRepo()
	if err != nil {
		return "", err
	}
	if err := checkNewBranch(ctx, repo, o.Branch); err != nil {
		return "", err
	}
	scratch, removeScratch, err := w.Project.Store.Scratch(ctx)
	if err != nil {
		return "", err
	}
	defer removeScratch()
	git := repo.Git("GIT_INDEX_FILE=" + scratch + "/index")
	x := &export{workspace: w, options: o, repo: repo, scratch: scratch, git: git}
	err = control.AtRest(ctx, w, func(h *store.Head) (err error) {
		if h == nil {
			return w.Missing()
		}
		retry := "ws export" + w.Flag() + " -b " + text.ShellWord(o.Branch)
		allowed := pending.Allowed{Damaged: o.AllowDamaged, Dropped: o.AllowDropped}
		if err := pending.CheckFit(ctx, w, h, allowed, retry); err != nil {
			return err
		}
		x.entries, err = w.Project.Store.Layers.Fold(h.Stack)
		if err != nil {
			return err
		}
		x.entries = overlay.Relocated(x.entries, h.CopiesAt())
		if err := x.importObjects(ctx); err != nil {
			return err
		}
		commit, err = x.commitRest(ctx, h)
		return err
	})
	if err != nil {
		return "", err
	}
	_, err = repo.Git().Line(ctx, "update-ref", "-m", "ws export", "refs/heads/"+o.Branch, commit, "")
	return commit, err
}

func checkNewBranch(ctx context.Context, repo gitrepo.Repo, branch string) error {
	_, err := repo.Git().Line(ctx, "check-ref-format", "refs/heads/"+branch)
	if err != nil || strings.HasPrefix(branch, "-") || branch == "HEAD" {
		return fault.New(fault.Usage, "%q is not a branch name", branch).Next("name the new branch with --branch")
	}
	// Git can't have both the branches a and a/b. If this listing fails, update-ref still refuses.
	first, _, _ := strings.Cut(branch, "/")
	related, _ := repo.Git().Line(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/"+first)
	for other := range strings.FieldsSeq(related) {
		if fsx.Within(other, branch) || fsx.Within(branch, other) {
			return fault.New(fault.Usage, "there is already a branch %q", other).Next("choose another name")
		}
	}
	return nil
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
		return pending.Transact(ctx, p, tx, nil, store.Exported{Workspace: x.workspace.Name, Branch: x.options.Branch})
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
	if parent == "" {
		return x.commit(ctx, h, tree)
	}
	parentTree, err := x.git.Line(ctx, "rev-parse", "--verify", parent+"^{tree}")
	if err == nil && parentTree != tree {
		return x.commit(ctx, h, tree, "-p", parent)
	}
	if err == nil && x.options.Message != "" {
		x.workspace.Project.Notify("the task left nothing uncommitted, so no commit has that message")
	}
	return parent, err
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

func (x *export) message(ctx context.Context, h *store.Head) string {
	message := fmt.Sprintf("Changes from workspace %q\n\n", x.workspace.Name)
	steps, _ := x.workspace.Project.Store.Steps(ctx, h) // the steps only add detail to the message
	for _, step := range steps {
		if step.Changed > 0 && len(message) < 4000 {
			message += fmt.Sprintf("Step %d: %.200s\n", step.Head.Step, text.Command(step.Command.Args()...))
		}
	}
	return message
}
