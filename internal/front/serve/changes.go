package serve

import (
	"bufio"
	"cmp"
	"context"
	"slices"

	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

type statusParams struct {
	inWorkspace
	Paths []Bytes `json:"paths,omitempty"`
}

func (s *server) status(ctx context.Context, p statusParams) (none workspace.StatusReport, _ error) {
	w, err := s.workspace(p.Workspace)
	if err != nil {
		return none, err
	}
	status, err := w.Review(ctx, workspace.ReviewOptions{Paths: words(p.Paths)})
	if err != nil {
		return none, err
	}
	return status.Report(), nil
}

type patchParams struct {
	statusParams
	Since     string `json:"since,omitempty"`      // another workspace
	SinceStep *int   `json:"since_step,omitempty"` // a step of that workspace, or else of this one
	NoIgnored bool   `json:"no_ignored,omitempty"`
}

func (s *server) patch(ctx context.Context, p patchParams) (nothing, error) {
	st, end, err := s.openStream(ctx)
	if err != nil {
		return nothing{}, err
	}
	defer end()
	changes, err := s.changesFor(st.ctx, p)
	if err != nil {
		return nothing{}, err
	}
	out := bufio.NewWriterSize(outputWriter{st, "stdout"}, longestPiece)
	err = changes.WritePatch(st.ctx, out, review.PatchOptions{Context: 3})
	return nothing{}, cmp.Or(err, out.Flush(), st.ctx.Err())
}

// changesFor returns what a patch is to hold: the pending changes, or the differences from a workspace or a step.
func (s *server) changesFor(ctx context.Context, p patchParams) (*review.Review, error) {
	w, err := s.workspace(p.Workspace)
	if err != nil {
		return nil, err
	}
	o := workspace.ReviewOptions{Paths: words(p.Paths), NoIgnored: p.NoIgnored}
	if p.Since == "" && p.SinceStep == nil {
		status, err := w.Review(ctx, o)
		if err != nil {
			return nil, err
		}
		return status.Review, nil
	}
	base, err := s.workspace(cmp.Or(p.Since, p.Workspace))
	if err != nil {
		return nil, err
	}
	from := base.Now()
	if p.SinceStep != nil {
		if *p.SinceStep < 0 {
			return nil, usage("steps are numbered from 0")
		}
		from = base.At(*p.SinceStep)
	}
	return w.Project().Diff(ctx, from, w.Now(), o)
}

// changing holds the parameters of a method that fails while a command runs in the workspace, unless Live is set.
type changing struct {
	inWorkspace
	Live bool `json:"live,omitempty"`
}

// selection is the paths that an apply or a discard is limited to.
type selection struct {
	Paths *[]Bytes `json:"paths,omitempty"` // all paths by default
}

// chosen returns the paths. It refuses an empty list and an empty path, which package workspace would take for
// everything. A program whose filter has matched no file means the opposite.
func (s selection) chosen() ([]string, error) {
	if s.Paths == nil {
		return nil, nil
	}
	if len(*s.Paths) == 0 {
		return nil, usage("the list of paths is empty; to take all changes, leave it out")
	}
	if slices.Contains(*s.Paths, "") {
		return nil, usage(`a path is empty; for the whole project, give "."`)
	}
	return words(*s.Paths), nil
}

func (s *server) toChange(p changing) (*workspace.Workspace, error) {
	w, err := s.workspace(p.Workspace)
	if err == nil && p.Live {
		w = w.Live()
	}
	return w, err
}

type applyParams struct {
	changing
	selection
	DryRun    bool             `json:"dry_run,omitempty"`
	Expect    string           `json:"expect,omitempty"`
	Prefer    workspace.Prefer `json:"prefer,omitempty"`
	Allow     []string         `json:"allow,omitempty"`
	Outside   bool             `json:"outside,omitempty"`
	NoVerify  bool             `json:"no_verify,omitempty"`
	NoIgnored bool             `json:"no_ignored,omitempty"`
}

func (s *server) apply(ctx context.Context, p applyParams) (none workspace.OutcomeReport, _ error) {
	w, err := s.toChange(p.changing)
	paths, pathsErr := p.chosen()
	if err := cmp.Or(err, pathsErr); err != nil {
		return none, err
	}
	outcome, err := w.Apply(ctx, workspace.ApplyOptions{
		Paths:     paths,
		DryRun:    p.DryRun,
		Expect:    p.Expect,
		Prefer:    p.Prefer,
		Allow:     p.Allow,
		Outside:   p.Outside,
		NoVerify:  p.NoVerify,
		NoIgnored: p.NoIgnored,
	})
	if err != nil {
		return none, refusal{err, outcome}
	}
	return outcome.Report(), nil
}

type discardParams struct {
	changing
	selection
	Purge bool `json:"purge,omitempty"`
}

func (s *server) discard(ctx context.Context, p discardParams) (workspace.Discarded, error) {
	w, err := s.toChange(p.changing)
	paths, pathsErr := p.chosen()
	if err := cmp.Or(err, pathsErr); err != nil {
		return workspace.Discarded{}, err
	}
	return w.Discard(ctx, workspace.DiscardOptions{Paths: paths, Purge: p.Purge})
}
