package pending

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Mark is what the user has made of one item of a review. workspace.Mark, its alias, explains the fields.
type Mark struct {
	Name    text.Raw   `json:"name"`
	Viewed  bool       `json:"viewed,omitempty"`
	Dropped bool       `json:"dropped,omitempty"`
	Without []int      `json:"without,omitempty"`
	Paths   []text.Raw `json:"paths,omitempty"`
}

type storedMarks struct {
	Since int64           `json:"since"` // tells the workspace from an earlier one of its name
	Marks map[string]Mark `json:"marks"`
}

// paths returns those that the mark is about.
func (m Mark) paths(w project.Workspace) []string {
	if len(m.Paths) > 0 {
		return text.Convert[string](m.Paths)
	}
	if filepath.IsAbs(string(m.Name)) {
		return []string{string(m.Name)}
	}
	return []string{w.Project.Root + "/" + string(m.Name)}
}

// Marks returns those that were last kept.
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

// KeepMarks replaces them.
func KeepMarks(ctx context.Context, w project.Workspace, marks map[string]Mark) error {
	state, err := w.Project.Store.Current(ctx)
	h := state.Head(w.Name)
	if h == nil {
		return err
	}
	data, err := json.Marshal(storedMarks{h.Since, marks})
	fresh := w.Folder().Marks() + "." + overlay.NewID()
	defer os.Remove(fresh)
	err = errors.Join(err, fsx.MkdirAll(fsx.Disk, w.Folder().Dir()), fsx.WriteFile(fsx.Disk, fresh, data, true))
	if err != nil {
		return err
	}
	return os.Rename(fresh, w.Folder().Marks())
}
