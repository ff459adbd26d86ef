package workspace

import (
	"context"
	"io"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/review"
)

// ReviewOptions narrow a Review or a Diff. The zero value covers every pending change.
type ReviewOptions struct {
	// Paths limits the review to these files, directories or patterns. A path that starts with ":!", ":^" or
	// ":(exclude)" is left out instead. To name a file that really starts that way, put "./" before it.
	Paths []string
	// Step, if set, shows only the changes of that step, as the step made them.
	Step int
	// Attribute fills in the Steps of each change, which say what steps touched the file.
	Attribute bool
	// ForDiff says that the diff of a Review is to be printed next. That is then quicker, for up to 16 MiB of memory.
	ForDiff bool
	// Conceal, if set, leaves out the content of every file that these sandbox settings would hide from a task.
	Conceal *Sandbox
	// NoIgnored leaves out the files that git ignores.
	NoIgnored bool
	// Branch shows the workspace as a pull request: its commits and uncommitted work since it parted from the branch
	// that it came from, whatever the user has done since. Such a review's hunks don't suit ApplyOptions.Partial.
	Branch bool
}

func (o ReviewOptions) query() pending.Query {
	return pending.Query{
		Paths:     o.Paths,
		NoIgnored: o.NoIgnored,
		Step:      o.Step,
		Attribute: o.Attribute,
		ForDiff:   o.ForDiff,
		Branch:    o.Branch,
		Conceal:   o.Conceal.overrides(),
	}
}

// Status is a workspace's pending changes, and the state of the workspace.
type Status struct {
	*review.Review
	Workspace string
	Step      int     // the latest step; 0 if the workspace does not exist
	Running   bool    // a task is running in the workspace
	Base      *Base   // nil outside a repository, or if the workspace does not exist
	Origin    *Origin // nil unless the workspace was pulled
	// Still says what a task did to make the workspace stand still, such as "committed". It is "" while the workspace
	// follows the project.
	Still string
	// Branch is nil unless ReviewOptions.Branch is set, and the workspace has a HEAD of its own.
	Branch *Branch
}

// Base is where the project's HEAD was when a workspace got its first changes.
type Base struct {
	Branch string `json:"branch"` // "" if HEAD was detached
	Commit string `json:"commit"` // "" before the branch's first commit
	Moved  bool   `json:"moved"`  // the project is on another branch or commit now
}

// Review returns what Apply would do to the real files as they are now, with any conflicts and findings. It works while
// a task runs too. A workspace that does not exist has no changes.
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
		Branch:    (*Branch)(status.Standing),
		Origin:    originOf(status.Origin),
	}, nil
}

// Show writes the workspace's version of a file. If no task has changed the file, that is the real file.
func (w *Workspace) Show(ctx context.Context, path string, to io.Writer) error {
	return pending.Show(ctx, w.inner, path, to)
}
