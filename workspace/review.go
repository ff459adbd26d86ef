package workspace

import (
	"context"
	"io"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/review"
)

// ReviewOptions narrow a review.
type ReviewOptions struct {
	// Paths are files, directories or patterns; default everything. One that starts with
	// ":!", ":^" or ":(exclude)" is left out, and "./" before such a name makes it a name again.
	Paths []string
	Step  int // only what this step did, as it did it
	// Attribute fills in each change's Steps.
	Attribute bool
	// Conceal leaves out the content of whatever this sandbox would hide from a task.
	Conceal *Sandbox
	// NoIgnored leaves out the files that git ignores.
	NoIgnored bool
}

func (o ReviewOptions) query() pending.Query {
	return pending.Query{
		Paths:     o.Paths,
		NoIgnored: o.NoIgnored,
		Step:      o.Step,
		Attribute: o.Attribute,
		Conceal:   o.Conceal.overrides(),
	}
}

// Status is a workspace's pending changes.
type Status struct {
	*review.Review
	Workspace string
	Step      int // the latest; 0 if the workspace does not exist
	Running   bool
	Base      *Base   // nil outside a repository, and if the workspace does not exist
	Origin    *Origin // nil unless it was pulled
	// Still says what a task has done to make the workspace stand still, as in "committed"; "" while it follows.
	Still string
}

// Base is where the project's HEAD was when a workspace got its first changes.
type Base struct {
	Branch string `json:"branch"` // "" if HEAD was detached
	Commit string `json:"commit"` // "" before the branch's first commit
	Moved  bool   `json:"moved"`  // the project is on another branch or commit now
}

// Review returns what Apply would do to the project as it is now. It works
// during a run too. A workspace that does not exist has no changes.
func (w *Workspace) Review(ctx context.Context, o ReviewOptions) (*Status, error) {
	status, err := pending.Review(ctx, w.inner, o.query())
	if err != nil {
		return nil, err
	}
	return &Status{
		Review:    status.Review,
		Workspace: status.Workspace,
		Step:      status.Step,
		Running:   status.Running,
		Base:      (*Base)(status.Base),
		Still:     status.Still,
		Origin:    originOf(status.Origin),
	}, nil
}

// Show writes the workspace's version of a file: the task's if it changed it, or else the real one.
func (w *Workspace) Show(ctx context.Context, path string, to io.Writer) error {
	return pending.Show(ctx, w.inner, path, to)
}
