package review

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/overlay"
)

// Review is a plan together with what a person should know about the plan. The fields and methods of the embedded plan,
// such as Changes, Conflicts and Digest, are part of a Review.
type Review struct {
	*plan.Plan
	Findings []Finding // set by Inspect

	gains    map[gitmerge.RefChange]gain // a cache for gainOf
	texts    *texts                      // nil unless Inspect was given Rules.ForDiff
	redacted func(path string) bool      // the argument of Redact; nil if Redact was not called
}

// Of returns the review of a plan, with no findings yet.
func Of(p *plan.Plan) *Review { return &Review{Plan: p} }

// Emptied returns a review of the same project that has no changes.
func (r *Review) Emptied() *Review { return Of(plan.Empty(plan.Options{Root: r.Root})) }

// Make merges sorted entries with the real files, and returns the review of the resulting plan, with no findings yet.
func Make(ctx context.Context, entries []overlay.Entry, o plan.Options) (*Review, error) {
	p, err := plan.Make(ctx, entries, o)
	if err != nil {
		return nil, err
	}
	return Of(p), nil
}

// Package plan is internal, so these aliases let a program that embeds ws name the types in a Review.
type (
	Change = plan.Change // what applying would do to one path
	Scope  = plan.Scope  // which part of the user's files a path is in
	Kind   = plan.Kind   // whether a path is added, modified, deleted, renamed or changed in type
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

// DigestOf returns a hash of the paths and the content of some changes. The hash is the key of the marks that a reader
// puts on the changes.
func DigestOf(changes ...*Change) string { return plan.DigestOf(changes...) }

// IsEmpty reports whether nothing changes: no file, and no ref. A ref can change without a Change of its own.
func (r *Review) IsEmpty() bool { return len(r.Changes) == 0 && len(r.GitState.Refs) == 0 }

// Listed returns the changes that a person needs to hear of. It leaves out the directories that their files imply, the
// old names of renamed files, and git's objects, unless they conflict.
func (r *Review) Listed() (listed []*Change) {
	for _, c := range r.Changes {
		if !c.Implied || c.Conflict != "" {
			listed = append(listed, c)
		}
	}
	return listed
}

// In returns the Listed changes that are in any of the scopes.
func (r *Review) In(scopes ...Scope) []*Change {
	return slices.DeleteFunc(r.Listed(), func(c *Change) bool { return !slices.Contains(scopes, c.Scope) })
}

// Redact makes sure that the review shows no content of the paths for which hidden is true. It removes that content
// from the changes, so the review must not be applied afterwards.
func (r *Review) Redact(hidden func(path string) bool) {
	r.redacted = hidden
	for _, c := range r.Changes {
		if c.From != nil && hidden(c.From.Path) || hidden(c.Path) && !c.Hidden {
			if c.From != nil {
				c.From.Implied = false
				c.From = nil
			}
			c.Hidden = true
			c.New = overlay.Version{Mode: c.New.Mode}
		}
	}
}
