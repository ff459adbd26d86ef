//go:build linux

package pending

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/session"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
)

// Export puts the workspace on a new git branch, and returns the commit at its
// tip: the task's own commits, and one more for what it left uncommitted.
func Export(ctx context.Context, w project.Workspace, branch string) (commit string, _ error) {
	repo, err := w.Project.NeedRepo()
	if err != nil {
		return "", err
	}
	if err := checkNewBranch(ctx, repo, branch); err != nil {
		return "", err
	}
	scratch, removeScratch, err := w.Project.Store.Scratch(ctx)
	if err != nil {
		return "", err
	}
	defer removeScratch()
	x := &export{workspace: w, repo: repo, git: repo.Git("GIT_INDEX_FILE=" + scratch + "/index")}
	err = session.AtRest(ctx, w, func(h *store.Head) (err error) {
		if h == nil {
			return w.Missing()
		}
		x.entries, err = w.Project.Store.Layers.Fold(h.Stack)
		if err != nil {
			return err
		}
		if err := x.importObjects(ctx, branch); err != nil {
			return err
		}
		commit, err = x.commitRest(ctx, h)
		return err
	})
	if err != nil {
		return "", err
	}
	_, err = repo.Git().Line(ctx, "update-ref", "-m", "ws export", "refs/heads/"+branch, commit, "")
	return commit, err
}

func checkNewBranch(ctx context.Context, repo gitstate.Repo, branch string) error {
	_, err := repo.Git().Line(ctx, "check-ref-format", "refs/heads/"+branch)
	if err != nil || strings.HasPrefix(branch, "-") || branch == "HEAD" {
		return fault.New(fault.Usage, "%q is not a branch name", branch).Next("name the new branch with --branch")
	}
	// Git can't have both a and a/b. If this look fails, update-ref still refuses.
	first, _, _ := strings.Cut(branch, "/")
	related, _ := repo.Git().Line(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/"+first)
	for other := range strings.FieldsSeq(related) {
		if fsx.Within(other, branch) || fsx.Within(branch, other) {
			return fault.New(fault.Usage, "there is already a branch %q", other).Next("choose another name")
		}
	}
	return nil
}

// export is one Export.
type export struct {
	workspace project.Workspace
	repo      gitstate.Repo
	git       gitstate.Git // with an index of its own
	entries   []overlay.Entry
}

func (x *export) importObjects(ctx context.Context, branch string) error {
	p, gitDir := x.workspace.Project, x.repo.Common
	var objects []overlay.Entry
	for _, e := range overlay.Beneath(x.entries, gitDir) {
		if gitstate.Bulk(e.Path[len(gitDir)+1:]) {
			objects = append(objects, e)
		}
	}
	return p.Store.Queue(ctx, func() error {
		r, err := review.PlanContext(ctx, objects, ReviewOptions(p, nil))
		if err != nil {
			return err
		}
		plan, _ := r.Transaction(p.Store.NewTransaction())
		return Transact(ctx, p, plan, nil, store.Exported{Workspace: x.workspace.Name, Branch: branch})
	})
}

// commitRest commits the workspace's files on top of the workspace's HEAD.
func (x *export) commitRest(ctx context.Context, h *store.Head) (string, error) {
	head, taskMovedHead := x.repo.WorkspaceHead(x.entries)
	parent, err := x.readParent(ctx, head)
	if err != nil {
		return "", err
	}
	files, err := x.files(ctx, taskMovedHead)
	if err != nil {
		return "", err
	}
	tree, err := x.writeTree(ctx, files)
	if err != nil {
		return "", err
	}
	args := []string{"commit-tree", tree, "-m", x.message(ctx, h)}
	if parent == "" {
		return x.git.Line(ctx, args...)
	}
	parentTree, err := x.git.Line(ctx, "rev-parse", "--verify", parent+"^{tree}")
	if err != nil || parentTree == tree {
		return parent, err
	}
	return x.git.Line(ctx, append(args, "-p", parent)...)
}

// readParent fills the index from the commit that head names, and returns that; "" before the first commit.
func (x *export) readParent(ctx context.Context, head string) (string, error) {
	parent, _ := x.git.Line(ctx, "rev-parse", "--verify", "--end-of-options", head+"^{commit}")
	if parent == "" && gitstate.IsObjectName(head) {
		return "", fmt.Errorf("the workspace's commit %s can't be read", head)
	}
	if parent == "" {
		return "", nil
	}
	if err := x.repo.CheckWhole(ctx, parent); err != nil {
		return "", err
	}
	_, err := x.git.Line(ctx, "read-tree", parent)
	return parent, err
}

func (x *export) writeTree(ctx context.Context, files []overlay.Entry) (string, error) {
	// A deletion is mode 0 with any object name of the right length.
	anyObject, err := x.git.Line(ctx, "hash-object", "--stdin")
	if err != nil {
		return "", err
	}
	lines := make([]string, len(files))
	err = fsx.Parallel(len(files), func(i int) error {
		file := files[i].After
		name := x.name(files[i].Path)
		if !file.Mode.IsRegular() && !file.Mode.IsLink() {
			lines[i] = "0 " + anyObject + "\t" + name
			return nil
		}
		object, err := x.repo.Store(ctx, name, file)
		lines[i] = fmt.Sprintf("%o %x\t%s", file.Mode, object, name)
		return err
	})
	if err != nil {
		return "", err
	}
	_, err = x.git.Run(ctx, gitstate.Joined(lines), "update-index", "--add", "--replace", "-z", "--index-info")
	if err != nil {
		return "", err
	}
	return x.git.Line(ctx, "write-tree")
}

func (x *export) name(path string) string { return path[len(x.repo.Top)+1:] }

func (x *export) message(ctx context.Context, h *store.Head) string {
	message := fmt.Sprintf("Changes from workspace %q\n\n", x.workspace.Name)
	steps, _ := x.workspace.Project.Store.Steps(ctx, h) // they only word the message
	for _, step := range steps {
		if step.Changed > 0 && len(message) < 4000 {
			message += fmt.Sprintf("Step %d: %.200s\n", step.Head.Step, text.Command(step.Command.Args()...))
		}
	}
	return message
}

// files returns what to commit. On the task's own commit that is the task's
// files; on the user's, they are merged with the user's edits where they can be.
func (x *export) files(ctx context.Context, onTaskCommit bool) (files []overlay.Entry, _ error) {
	p := x.workspace.Project
	entries := slices.Clone(x.entries)
	for i := range entries {
		e := &entries[i]
		if onTaskCommit && e.Unchanged() && e.After.Mode.IsRegular() {
			e.Before.Unknown = true // it may differ from that commit
		}
	}
	merged, err := x.merged(ctx, entries)
	if err != nil {
		return nil, err
	}
	recorded := review.Recorded(entries, ReviewOptions(p, nil))
	recorded.Classify(ctx)
	staged, _ := x.repo.WorkspaceIndex(entries) // it only adds what was staged with git add --force
	leftOut := 0
	for _, c := range recorded.Changes {
		forced := c.Scope == review.Ignored && len(staged.Lookup(x.name(c.Path))) > 0
		if c.Scope != review.Project && !forced || c.IsDir() || c.Path == x.repo.Top+"/.git" {
			continue
		}
		if x.inOtherRepository(c.Path) {
			leftOut++
			continue
		}
		file := overlay.Entry{Path: c.Path, After: c.New}
		if with := overlay.Find(merged, c.Path); with != nil && !onTaskCommit {
			file.After = with.After
		}
		files = append(files, file)
	}
	if leftOut > 0 {
		p.Notify("left out " + text.Count(leftOut, "changed file") + " in submodules or other repositories")
	}
	return files, nil
}

// merged returns the entries that can be merged with the user's edits, as they then are.
func (x *export) merged(ctx context.Context, entries []overlay.Entry) ([]overlay.Entry, error) {
	r, err := review.PlanContext(ctx, entries, ReviewOptions(x.workspace.Project, nil))
	if err != nil {
		return nil, err
	}
	conflicts := map[string]bool{}
	for _, c := range r.Conflicts() {
		if c.HasMarkers() {
			return nil, fault.New(fault.Conflict, "%s still has the conflict markers that ws sync wrote", text.Path(r.Name(c.Path))).
				Next("edit them away in the workspace, or go back to before the sync with: ws rewind%s STEP", x.workspace.Flag())
		}
		conflicts[c.Path] = true
	}
	return slices.DeleteFunc(r.Entries(), func(e overlay.Entry) bool { return conflicts[e.Path] }), nil
}

func (x *export) inOtherRepository(path string) bool {
	for dir := fsx.Parent(path); fsx.Beneath(dir, x.workspace.Project.Root); dir = fsx.Parent(dir) {
		if fsx.Probe(dir+"/.git").Exists() || overlay.Find(x.entries, dir+"/.git") != nil {
			return true
		}
	}
	return false
}
