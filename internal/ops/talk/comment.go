package talk

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// longestComment is the most bytes that a comment may take in a notice, so that any comment fits in one.
const longestComment = 2500

// Comment is a comment at its present file and line. workspace.Comment explains the fields.
type Comment struct {
	ID       int64
	Path     string
	Line     int
	Text     string
	Quote    string
	Outdated bool
	Told     bool
	Time     time.Time
}

// Add stores a comment on a line of a file, or with line 0 on the whole file. Lines are numbered as on the new side of
// a review, or as in the old file if the workspace deletes it. typed is the path as the user typed it.
func Add(ctx context.Context, w project.Workspace, typed string, line int, remark string) error {
	remark = strings.TrimSpace(remark)
	if err := checkRemark(remark); err != nil {
		return err
	}
	h, _, err := control.Current(ctx, w)
	if err != nil {
		return err
	}
	if h == nil {
		return w.Missing()
	}
	merged, err := pending.Merged(ctx, w)
	if err != nil {
		return err
	}
	path := w.Project.Locate(typed)
	v, err := files{workspace: w, merged: merged}.version(ctx, path)
	if err != nil {
		return err
	}
	if c := merged.Find(path); c != nil && !v.Mode.Exists() {
		v = c.Old
	}
	if !v.Mode.Exists() {
		return fault.New(fault.Usage, "there is no %s in workspace %q", text.Path(typed), w.Name).
			Next("ws status%s lists the changes", w.Flag())
	}
	lines := linesOf(v)
	if line < 0 || line > len(lines) {
		return fault.New(fault.Usage, "%s has %s of text, so no line %d",
			text.Path(typed), text.Count(len(lines), "line"), line).
			Next("leave the line out to comment on all of it")
	}
	c := store.Comment{Path: text.Raw(merged.Name(path)), Text: text.Raw(remark), Anchor: anchorAt(lines, line)}
	return w.Project.Store.RecordComment(ctx, w.Name, c)
}

func checkRemark(remark string) error {
	if remark == "" {
		return fault.New(fault.Usage, "the comment is empty").Next("write one, as in: ws comment main.go:12 'why?'")
	}
	if len(indent(remark)) > longestComment {
		return fault.New(fault.Usage, "the comment is longer than %d bytes", longestComment).
			Next("split it up, or put it in the prompt")
	}
	return nil
}

// Delete removes a comment.
func Delete(ctx context.Context, w project.Workspace, id int64) error {
	talk, err := w.Project.Store.Talk(ctx, w.Name)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(talk.Comments, func(c store.Comment) bool { return c.ID == id }) {
		return fault.New(fault.Usage, "workspace %q has no comment %d", w.Name, id).
			Next("ws comment%s lists them", w.Flag())
	}
	return w.Project.Store.RecordComment(ctx, w.Name, store.Comment{ID: id})
}

// List returns the workspace's comments, oldest first, with their lines numbered as a review has them now.
func List(ctx context.Context, w project.Workspace) (list []Comment, _ error) {
	talk, err := w.Project.Store.Talk(ctx, w.Name)
	if err != nil || len(talk.Comments) == 0 {
		return nil, err
	}
	merged, err := pending.Merged(ctx, w)
	if err != nil {
		return nil, err
	}
	for _, c := range talk.Comments {
		list = append(list, files{workspace: w, merged: merged}.place(ctx, c))
	}
	return list, nil
}

// files reads a workspace's files as they are now.
type files struct {
	workspace project.Workspace
	merged    *plan.Plan
	// isUnmerged asks for the task's own versions, without the user's later edits merged in. Once a task has committed
	// or switched branches it no longer sees those edits, so merged line numbers would be wrong for its agent.
	isUnmerged bool
}

func (f files) version(ctx context.Context, path string) (overlay.Version, error) {
	c := f.merged.Find(path)
	if c != nil && c.Conflict == "" && !f.isUnmerged {
		return c.New, nil
	}
	return pending.VersionAt(ctx, f.workspace, path)
}

// linesOf returns the lines of a text file. Anything else has none.
func linesOf(v overlay.Version) []string {
	if !v.Mode.IsRegular() {
		return nil
	}
	data, isText, err := v.Text()
	if err != nil || !isText {
		return nil
	}
	return diff.Split(data)
}

// place finds where a comment belongs now. A comment whose file is gone, or can't be read, is outdated.
func (f files) place(ctx context.Context, stored store.Comment) Comment {
	c := Comment{
		ID: stored.ID, Path: string(stored.Path), Line: stored.Anchor.Line, Text: string(stored.Text),
		Quote: string(stored.Anchor.Quote), Outdated: true, Told: stored.IsTold, Time: stored.Time,
	}
	v, _ := f.version(ctx, absolute(f.workspace, c.Path))
	if !v.Mode.Exists() {
		renamed := f.renamed(stored.Anchor)
		if renamed == nil {
			return c
		}
		c.Path = f.merged.Name(renamed.Path)
		v = renamed.New
	}
	line, isSame := follow(stored.Anchor, linesOf(v))
	c.Line = line
	c.Outdated = !isSame
	return c
}

// renamed returns the added file that is most like an anchor's vanished file, or nil. The plan detects renames too, but
// only of real files, and the anchor's file may have existed only in an earlier step.
func (f files) renamed(a store.Anchor) (found *plan.Change) {
	const mostRead = 500
	added := slices.DeleteFunc(slices.Clone(f.merged.Changes), func(c *plan.Change) bool {
		return c.Kind() != plan.Added || !c.New.Mode.IsRegular() || f.merged.ScopeOf(c.Path, false) != plan.Project
	})
	slices.SortStableFunc(added, func(a, b *plan.Change) int { return byDepth(a.Path, b.Path) })
	best := diff.LeastResemblance - 1
	for _, c := range added[:min(len(added), mostRead)] {
		if score := resemblance(a, linesOf(c.New)); score > best {
			found, best = c, score
		}
	}
	return found
}

// byDepth puts paths near the top first, so that the likes of node_modules don't crowd out the sources.
func byDepth(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") }

func absolute(w project.Workspace, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.Project.Root, name)
}
