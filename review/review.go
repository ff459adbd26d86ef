package review

import (
	"context"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// Review is a plan, with what a person should know about it.
type Review struct {
	*plan.Plan
	Findings []Finding // set by Inspect

	gains    map[gitmerge.RefChange]gain
	redacted func(path string) bool // see Redact; nil if that was not called
}

// Of returns the review of a plan, with no findings yet.
func Of(p *plan.Plan) *Review { return &Review{Plan: p} }

// Emptied returns a review of the same project that has no changes.
func (r *Review) Emptied() *Review { return Of(plan.Empty(plan.Options{Root: r.Root})) }

// Make is the review of the plan for some entries.
func Make(ctx context.Context, entries []overlay.Entry, o plan.Options) (*Review, error) {
	p, err := plan.Make(ctx, entries, o)
	if err != nil {
		return nil, err
	}
	return Of(p), nil
}

// A program that embeds ws meets these types of the plan in every Review.
type (
	Change = plan.Change
	Scope  = plan.Scope
	Kind   = plan.Kind
)

// The scopes of a Change.
const (
	Project = plan.Project
	Ignored = plan.Ignored
	Git     = plan.Git
	Outside = plan.Outside
)

// The kinds of a Change.
const (
	Added       = plan.Added
	Modified    = plan.Modified
	Deleted     = plan.Deleted
	Renamed     = plan.Renamed
	TypeChanged = plan.TypeChanged
)

// DigestOf covers some changes, by their paths and content alone.
func DigestOf(changes ...*Change) string { return plan.DigestOf(changes...) }
