package pending

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/review"
)

// Mark is the user's decision about one item of a review, such as "viewed" or "dropped". workspace.Mark, its alias,
// explains the fields.
type Mark struct {
	Name    text.Raw   `json:"name"`
	Viewed  bool       `json:"viewed,omitempty"`
	Dropped bool       `json:"dropped,omitempty"`
	Without []int      `json:"without,omitempty"`
	Paths   []text.Raw `json:"paths,omitempty"`
}

// storedMarks is the content of the marks file in a workspace's folder.
type storedMarks struct {
	Since int64           `json:"since"` // tells the workspace from an earlier one of its name
	Marks map[string]Mark `json:"marks"`
}

// paths returns the absolute paths that the mark is about.
func (m Mark) paths(w project.Workspace) []string {
	if len(m.Paths) > 0 {
		return text.Convert[string](m.Paths)
	}
	if filepath.IsAbs(string(m.Name)) {
		return []string{string(m.Name)}
	}
	return []string{w.Project.Root + "/" + string(m.Name)}
}

// Marks returns the marks that KeepMarks last stored for the workspace.
func Marks(ctx context.Context, w project.Workspace) (map[string]Mark, error) {
	state, err := w.Project.Store.Current(ctx)
	return readMarks(w, state.Head(w.Name)), err
}

func readMarks(w project.Workspace, h *store.Head) map[string]Mark {
	var stored storedMarks
	data, _ := os.ReadFile(w.Folder().Marks()) // most workspaces have none
	if json.Unmarshal(data, &stored) != nil || h == nil || h.Since != stored.Since || stored.Marks == nil {
		return map[string]Mark{}
	}
	return stored.Marks
}

// KeepMarks replaces the workspace's stored marks. It does nothing if the workspace does not exist.
func KeepMarks(ctx context.Context, w project.Workspace, marks map[string]Mark) error {
	state, err := w.Project.Store.Current(ctx)
	h := state.Head(w.Name)
	if h == nil {
		return err
	}
	data, err := json.Marshal(storedMarks{h.Since, marks})
	if err := errors.Join(err, fsx.MkdirAll(fsx.Disk, w.Folder().Dir())); err != nil {
		return err
	}
	return fsx.ReplaceFile(w.Folder().Marks(), data, 0o600, true)
}

// honourMarks changes the options so that the apply leaves out what the user marked as dropped in a review, and returns
// the names of those items. A path that the user names explicitly is applied all the same. A file that has changed
// since some of its hunks were dropped is left out whole.
func (a *application) honourMarks(ctx context.Context, h *store.Head) (names []string, _ error) {
	w, o := a.workspace, &a.options
	marks := readMarks(w, h)
	named := namedIn(w, Query{Paths: o.Paths})
	maps.DeleteFunc(marks, func(_ string, m Mark) bool {
		isNamed := slices.ContainsFunc(m.paths(w), func(path string) bool { return slices.Contains(named, path) })
		return isNamed || !m.Dropped && len(m.Without) == 0
	})
	if o.All || len(marks) == 0 {
		return nil, nil
	}
	entries, err := w.Project.Store.Layers.Fold(h.Layers())
	if err != nil {
		return nil, err
	}
	query := Query{Paths: o.Paths, NoIgnored: o.NoIgnored}
	p, err := reading{workspace: w, head: h}.compare(ctx, query, entries, diff.Neither)
	if err != nil {
		return nil, err
	}

	p.Classify(ctx)
	o.Skip = slices.Clone(o.Skip)
	o.Partial = maps.Collect(maps.All(o.Partial))
	for key, m := range marks {
		paths := m.paths(w)
		at := slices.IndexFunc(p.Changes, func(c *plan.Change) bool { return fsx.WithinAny(c.Path, paths) })
		if at < 0 {
			continue
		}
		names = append(names, string(m.Name))
		if c := p.Changes[at]; !m.Dropped && c.Divisible() && plan.DigestOf(c) == key {
			o.Partial[c.Path] = review.Without(c, m.Without)
		} else {
			o.Skip = append(o.Skip, paths...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// droppedInReview returns a finding for each change that the user has marked as dropped, wholly or in part. Only an
// apply can leave such changes out, so an export or a push must stop.
func droppedInReview(w project.Workspace, h *store.Head, p *plan.Plan) (found []review.Finding) {
	var paths []string
	for _, m := range readMarks(w, h) {
		if m.Dropped || len(m.Without) > 0 {
			paths = append(paths, m.paths(w)...)
		}
	}
	for _, c := range p.Changes {
		if fsx.WithinAny(c.Path, paths) {
			found = append(found, review.Finding{Rule: review.HoldsDrop, Path: p.Name(c.Path), Blocking: true})
		}
	}
	return found
}
