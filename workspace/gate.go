package workspace

import (
	"context"
	"io"

	"github.com/ws/ws/internal/ops/gate"
	"github.com/ws/ws/internal/ops/mount"
)

// GateOptions adjust a Gate. The zero value runs the configured checks on what is staged.
type GateOptions struct {
	// Argv, if set, is a command to run instead of the configured checks. If it edits staged files, only the edits that
	// it stages itself are kept.
	Argv []string
	// Fix keeps all of Argv's edits to staged files.
	Fix bool
	// Stdout and Stderr receive the output of Argv.
	Stdout, Stderr io.Writer

	// All is for CI. Every tracked file counts as changed, and a file that a fixer would change fails the gate.
	All bool
	// From is like All, but only for the files that changed since the merge base with this ref.
	From string

	// Allow names the rules whose findings should not fail the gate.
	Allow []string
}

// Gated is what a Gate found. Its Review holds the changes that are being committed.
type Gated struct {
	Outcome
	Fixed []string // the staged files that fixers changed
}

// Gate is the pre-commit check. It runs the checks in a sandbox, on exactly what is being committed, so they don't
// touch the working tree. If all pass, the fixers' edits are staged and merged into the working files, in one
// transaction that Undo takes back.
func (p *Project) Gate(ctx context.Context, o GateOptions) (*Gated, error) {
	defer mount.AwaitAll(p.inner)
	verdict, err := gate.Commit(ctx, p.inner, gate.Options(o))
	if verdict == nil {
		return nil, err
	}
	return &Gated{outcomeOf(verdict.Outcome), verdict.Fixed}, err
}

// InstallHook installs a pre-commit hook that runs the gate, and returns the hook's path. If there is a hook already,
// it runs after the gate.
func (p *Project) InstallHook(ctx context.Context) (string, error) {
	return gate.InstallHook(ctx, p.inner)
}

// UninstallHook restores the pre-commit hook to what it was before InstallHook. It returns the hook's path, or "" if
// the gate was not installed.
func (p *Project) UninstallHook(ctx context.Context) (string, error) {
	return gate.UninstallHook(ctx, p.inner)
}
