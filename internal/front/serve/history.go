package serve

import (
	"context"

	"github.com/ws/ws/workspace"
)

type checkpointParams struct {
	inWorkspace
	Label string `json:"label,omitempty"`
}

// checkpoint returns a step that holds the workspace as it is now. If nothing has changed, that is the latest step.
func (s *server) checkpoint(ctx context.Context, p checkpointParams) (stepResult, error) {
	w, err := s.workspace(p.Workspace)
	if err != nil {
		return stepResult{}, err
	}
	made, err := w.Checkpoint(ctx, p.Label)
	if err != nil || made.Step != 0 {
		return stepResult{made.Step}, err
	}
	steps, err := w.Log(ctx)
	if err != nil || len(steps) == 0 {
		return stepResult{}, err
	}
	return stepResult{steps[len(steps)-1].Step}, nil
}

type rewindParams struct {
	changing
	Step *int `json:"step"`
}

func (s *server) rewind(ctx context.Context, p rewindParams) (nothing, error) {
	if p.Step == nil {
		return nothing{}, usage("name the step to go back to")
	}
	w, err := s.toChange(p.changing)
	if err != nil {
		return nothing{}, err
	}
	return nothing{}, w.Rewind(ctx, *p.Step)
}

type forkParams struct {
	inWorkspace
	Name string `json:"name"`
}

func (s *server) fork(ctx context.Context, p forkParams) (nothing, error) {
	w, err := s.workspace(p.Workspace)
	if err != nil {
		return nothing{}, err
	}
	_, err = w.Fork(ctx, p.Name)
	return nothing{}, err
}

type undoParams struct {
	Workspace string           `json:"workspace,omitempty"` // by default, any workspace
	Prefer    workspace.Prefer `json:"prefer,omitempty"`
	Live      bool             `json:"live,omitempty"`
}

type undoResult struct {
	Operation string `json:"operation"` // "" if there was nothing to undo
	Workspace string `json:"workspace"`
}

func (s *server) undo(ctx context.Context, p undoParams) (undoResult, error) {
	project, err := s.project()
	if err != nil {
		return undoResult{}, err
	}
	undone, err := project.Undo(ctx, workspace.UndoOptions{Workspace: p.Workspace, Prefer: p.Prefer, Live: p.Live})
	if undone == nil {
		return undoResult{}, err
	}
	if err != nil {
		return undoResult{}, refusal{err, &undone.Outcome}
	}
	return undoResult{undone.Operation, undone.Workspace}, nil
}

type workspacesResult struct {
	Names []string `json:"names"`
}

func (s *server) workspaces(ctx context.Context, _ nothing) (workspacesResult, error) {
	project, err := s.project()
	if err != nil {
		return workspacesResult{}, err
	}
	names, err := project.Names(ctx)
	return workspacesResult{append([]string{}, names...)}, err
}
