//go:build linux

package pending

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// Mark is what the user has made of one item of a review. workspace.Mark, its alias, explains the fields.
type Mark struct {
	Name    text.Raw `json:"name"`
	Viewed  bool     `json:"viewed,omitempty"`
	Dropped bool     `json:"dropped,omitempty"`
	Without []int    `json:"without,omitempty"`
}

type storedMarks struct {
	Since int64           `json:"since"` // tells the workspace from an earlier one of its name
	Marks map[string]Mark `json:"marks"`
}

// Marks returns those that were last kept. They are a convenience, so ones that can't be read are none.
func Marks(ctx context.Context, w project.Workspace) (map[string]Mark, error) {
	state, err := w.Project.Store.Current(ctx)
	h := state.Head(w.Name)
	var stored storedMarks
	data, _ := os.ReadFile(w.Live().Marks())
	if json.Unmarshal(data, &stored) != nil || h == nil || h.Since != stored.Since || stored.Marks == nil {
		return map[string]Mark{}, err
	}
	return stored.Marks, nil
}

// KeepMarks replaces them.
func KeepMarks(ctx context.Context, w project.Workspace, marks map[string]Mark) error {
	state, err := w.Project.Store.Current(ctx)
	h := state.Head(w.Name)
	if h == nil {
		return err
	}
	data, err := json.Marshal(storedMarks{h.Since, marks})
	fresh := w.Live().Marks() + "." + overlay.NewID()
	defer os.Remove(fresh)
	err = errors.Join(err, fsx.MkdirAll(fsx.Disk, w.Live().Dir()), fsx.WriteFile(fsx.Disk, fresh, data, false))
	if err != nil {
		return err
	}
	return os.Rename(fresh, w.Live().Marks())
}
