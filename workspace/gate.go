package workspace

import (
	"context"
	"io"

	"github.com/ws/ws/internal/ops/gate"
)

// GateOptions adjust a Gate.
type GateOptions struct {
	// Argv is run instead of the configured checks. Of its edits to staged
	// files, those that it stages itself are kept; with Fix, all of them.
	Argv           []string
	Fix            bool
	Stdout, Stderr io.Writer // of Argv

	// All and From are for CI: every file counts as changed, or all that changed
	// since the merge base with From. A file that a fixer would change then fails.
	All  bool
	From string

	Allow []string // rules whose findings don't block
}

// Gated is what a Gate found. Its Review is the commit's changes.
type Gated struct {
	Outcome
	Fixed []string // the staged files that fixers changed
}

// Gate runs the checks on exactly what is being committed, without touching the
// working tree. If all pass, fixers' edits go into the index and are merged
// into the working files, in one transaction that Undo takes back.
func (p *Project) Gate(ctx context.Context, o GateOptions) (*Gated, error) {
	verdict, err := gate.Commit(ctx, p.inner, gate.Options(o))
	if verdict == nil {
		return nil, err
	}
	return &Gated{outcomeOf(verdict.Outcome), verdict.Fixed}, err
}

// InstallHook makes git run the gate before each commit, and returns the hook's
// path. A hook that is there already runs after the gate.
func (p *Project) InstallHook(ctx context.Context) (string, error) {
	return gate.InstallHook(ctx, p.inner)
}

// UninstallHook leaves the hook as it was before InstallHook, and returns its
// path; "" if the gate was not installed.
func (p *Project) UninstallHook(ctx context.Context) (string, error) {
	return gate.UninstallHook(ctx, p.inner)
}
