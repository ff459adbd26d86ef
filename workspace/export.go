//go:build linux

package workspace

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// Export puts the workspace on a new git branch, and returns the commit at its
// tip: the task's own commits, and one more for what it left uncommitted. The
// working tree, the index, HEAD and the workspace stay as they are.
func (w *Workspace) Export(ctx context.Context, branch string) (commit string, err error) {
	p := w.project
	repo, err := p.needRepo()
	if err != nil {
		return "", err
	}
	ref := "refs/heads/" + branch
	if _, err := repo.Git().Line(ctx, "check-ref-format", ref); err != nil || strings.HasPrefix(branch, "-") || branch == "HEAD" {
		return "", fault.New(fault.Usage, "%q is not a branch name", branch).Next("name the new branch with --branch")
	}
	// Git can't have both a and a/b.
	related, _ := repo.Git().Line(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/"+strings.Split(branch, "/")[0])
	for other := range strings.FieldsSeq(related) {
		if fsx.Within(other, branch) || fsx.Within(branch, other) {
			return "", fault.New(fault.Usage, "there is already a branch %q", other).Next("choose another name")
		}
	}
	scratch, removeScratch, err := p.scratchDir(ctx)
	if err != nil {
		return "", err
	}
	defer removeScratch()
	err = w.atRest(ctx, func(l *ledger, h *head) error {
		if h == nil {
			return w.missingError()
		}
		entries, err := p.store.Fold(h.Stack)
		if err != nil {
			return err
		}
		if err := w.importObjects(ctx, l, repo, entries, branch); err != nil {
			return err
		}
		steps, _ := l.steps(h) // they only word the message
		commit, err = w.commitRest(ctx, repo, entries, scratch, steps)
		return err
	})
	if err == nil {
		_, err = repo.Git().Line(ctx, "update-ref", "-m", "ws export", ref, commit, "")
	}
	return commit, err
}

func (w *Workspace) importObjects(ctx context.Context, l *ledger, repo gitstate.Repo, entries []overlay.Entry, branch string) error {
	objects := slices.DeleteFunc(slices.Clone(overlay.Beneath(entries, repo.Common)), func(e overlay.Entry) bool {
		return !gitstate.Bulk(e.Path[len(repo.Common)+1:])
	})
	r, err := review.PlanContext(ctx, objects, w.reviewOptions(nil))
	if err != nil {
		return err
	}
	plan, _ := r.Transaction(w.project.newTransaction())
	return l.transact(ctx, plan, nil, event{Op: opExport, Workspace: w.name, Detail: "to branch " + branch})
}

// commitRest commits the workspace's files on top of the workspace's HEAD.
func (w *Workspace) commitRest(ctx context.Context, repo gitstate.Repo, entries []overlay.Entry, scratch string, steps []checkpoint) (string, error) {
	git := repo.Git("GIT_INDEX_FILE=" + scratch + "/index")
	name, moved := repo.WorkspaceHead(entries)
	parent, _ := git.Line(ctx, "rev-parse", "--verify", "--end-of-options", name+"^{commit}") // none, before the first commit
	if parent == "" && gitstate.IsObjectName(name) {
		return "", fmt.Errorf("the workspace's commit %s can't be read", name)
	} else if parent != "" {
		if err := repo.CheckWhole(ctx, parent); err != nil {
			return "", err
		}
		if _, err := git.Line(ctx, "read-tree", parent); err != nil {
			return "", err
		}
	}
	files, err := w.exportedFiles(ctx, repo, entries, moved)
	if err != nil {
		return "", err
	}
	lines := make([]string, len(files))
	none, err := git.Line(ctx, "hash-object", "--stdin")
	if err == nil {
		err = fsx.Parallel(len(files), func(i int) error {
			e, name := files[i], files[i].Path[len(repo.Top)+1:]
			if !e.After.Mode.IsRegular() && !e.After.Mode.IsLink() {
				lines[i] = "0 " + none + "\t" + name
				return nil
			}
			object, err := repo.Store(ctx, name, e.After)
			lines[i] = fmt.Sprintf("%o %s\t%s", e.After.Mode, hex.EncodeToString([]byte(object)), name)
			return err
		})
	}
	if err == nil {
		_, err = git.Run(ctx, gitstate.Joined(lines), "update-index", "--add", "--replace", "-z", "--index-info")
	}
	if err != nil {
		return "", err
	}
	tree, err := git.Line(ctx, "write-tree")
	if same, _ := git.Line(ctx, "rev-parse", "--verify", parent+"^{tree}"); err != nil || same == tree {
		return parent, err
	}
	message := fmt.Sprintf("Changes from workspace %q\n\n", w.name)
	for _, at := range steps {
		if at.changed > 0 && len(message) < 4000 {
			message += fmt.Sprintf("Step %d: %.200s\n", at.head.Step, text.Command(text.Convert[string](at.Argv)...))
		}
	}
	args := []string{"commit-tree", tree, "-m", message}
	if parent != "" {
		args = append(args, "-p", parent)
	}
	return git.Line(ctx, args...)
}

// exportedFiles returns what to commit. On the task's own commit that is the
// task's files; on the user's, they are merged with the user's edits where they can be.
func (w *Workspace) exportedFiles(ctx context.Context, repo gitstate.Repo, entries []overlay.Entry, onTaskCommit bool) (files []overlay.Entry, _ error) {
	root := w.project.root
	entries = slices.Clone(entries)
	for i := range entries {
		if e := &entries[i]; onTaskCommit && e.Unchanged() && e.After.Mode.IsRegular() {
			e.Before.Unknown = true // it may differ from that commit
		}
	}
	recorded := review.Recorded(entries, w.reviewOptions(nil))
	recorded.Classify(ctx)
	merged, err := review.PlanContext(ctx, entries, w.reviewOptions(nil))
	if err != nil {
		return nil, err
	}
	planned := merged.Entries()
	conflicts := map[string]bool{}
	for _, c := range merged.Conflicts() {
		if c.HasMarkers() {
			return nil, fault.New(fault.Conflict, "%s still has the conflict markers that ws sync wrote", text.Path(merged.Name(c.Path))).
				Next("edit them away in the workspace, or go back to before the sync with: ws rewind%s STEP", w.flag())
		}
		conflicts[c.Path] = true
	}
	staged, _ := repo.WorkspaceIndex(entries) // it only adds what was staged with git add --force
	leftOut := 0
	for _, c := range recorded.Changes {
		nested := false
		for dir := fsx.Parent(c.Path); fsx.Beneath(dir, root) && !nested; dir = fsx.Parent(dir) {
			nested = fsx.Probe(dir+"/.git").Exists() || overlay.Find(entries, dir+"/.git") != nil
		}
		forced := c.Scope == review.Ignored && len(staged.Lookup(c.Path[len(repo.Top)+1:])) > 0
		if c.Scope != review.Project && !forced || c.IsDir() || c.Path == repo.Top+"/.git" {
			continue
		} else if nested {
			leftOut++
			continue
		}
		e := overlay.Entry{Path: c.Path, After: c.New}
		if with := overlay.Find(planned, c.Path); with != nil && !onTaskCommit && !conflicts[c.Path] {
			e.After = with.After
		}
		files = append(files, e)
	}
	if leftOut > 0 {
		w.project.notify("left out " + text.Count(leftOut, "changed file") + " in submodules or other repositories")
	}
	return files, nil
}
