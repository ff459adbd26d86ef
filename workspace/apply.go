package workspace

import (
	"context"
	"time"

	"github.com/ws/ws/internal/ops/gate"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/review"
)

// Prefer says who wins a conflict. Where text can be merged, only the colliding lines are affected.
type Prefer string

const (
	PreferMine      Prefer = "mine"
	PreferWorkspace Prefer = "workspace"
)

// ApplyOptions adjust an Apply.
type ApplyOptions struct {
	Paths []string // apply only these, given as in ReviewOptions; the rest stays pending
	Skip  []string // leave these pending
	// Partial gives, by absolute path, content to write instead of the whole
	// change, such as review.Diff.Keep returns. The rest of the change stays pending.
	Partial  map[string][]byte
	DryRun   bool
	Expect   string // a digest from Review, of everything or with the same Paths and NoIgnored
	Prefer   Prefer
	Outside  bool     // apply changes outside the project too
	Allow    []string // rules whose findings don't block
	NoVerify bool     // skip the checks
	// NoIgnored leaves the files that git ignores pending.
	NoIgnored bool
	// Caches also adds to the real tool caches the files that only the workspace's have, even
	// if it is closed. No review, digest or check covers them, and Undo leaves them.
	Caches bool
	// All takes what the workspace's Marks drop too.
	All bool
}

// Outcome is what an operation did, or would have done. When conflicts, findings,
// checks or a stale digest stop one, it comes with the error, and lists them all.
type Outcome struct {
	*review.Review
	Workspace string
	Checks    []CheckResult
	Pending   int // changes that are left in the workspace

	// Only Apply sets the rest.
	PendingOutside int          // those of Pending that are outside the project
	Applied        bool         // changes became real; with an error, only adding the caches failed
	Caches         *CachesAdded // nil unless ApplyOptions.Caches was carried out
	// NeededCaches lists directories that the project seems to need, and that ApplyOptions.Caches would add to.
	NeededCaches []string
	// LeftOut names what stays pending, wholly or in part, because the workspace's Marks drop it.
	LeftOut []string
}

// CachesAdded is what an Apply added to the real tool caches, or would have.
type CachesAdded struct {
	Files   int      `json:"files"`
	Bytes   int64    `json:"bytes"`
	Dirs    []string `json:"dirs,omitempty"` // the caches that they are in
	LeftOut int      `json:"left_out"`       // links that lead out of a cache, sockets and the like
}

// CheckResult is how one check went.
type CheckResult struct {
	Name     string        `json:"name"`
	OK       bool          `json:"ok"`
	Skipped  bool          `json:"skipped"` // no changed file matched
	ExitCode int           `json:"exit_code"`
	Duration time.Duration `json:"duration_ns"`
	Output   string        `json:"output"`
}

func outcomeOf(o pending.Outcome) Outcome {
	outcome := Outcome{
		Review:         o.Review,
		Workspace:      o.Workspace,
		Pending:        o.Pending,
		PendingOutside: o.PendingOutside,
		Applied:        o.Applied,
		Caches:         (*CachesAdded)(o.Caches),
		NeededCaches:   o.NeededCaches,
		LeftOut:        o.LeftOut,
	}
	for _, c := range o.Checks {
		outcome.Checks = append(outcome.Checks, CheckResult{c.Name, c.OK, c.Skipped, c.ExitCode, c.Duration, c.Output})
	}
	return outcome
}

// Apply makes the workspace's changes real, all of them or none, merged with
// the user's own edits. Once it returns, they survive a power cut.
func (w *Workspace) Apply(ctx context.Context, o ApplyOptions) (*Outcome, error) {
	side, err := pending.ParseSide(string(o.Prefer))
	if err != nil {
		return nil, err
	}
	done, err := gate.Apply(ctx, w.inner, pending.ApplyOptions{
		Paths:     o.Paths,
		Skip:      o.Skip,
		Partial:   o.Partial,
		DryRun:    o.DryRun,
		Expect:    o.Expect,
		Prefer:    side,
		Outside:   o.Outside,
		Allow:     o.Allow,
		NoVerify:  o.NoVerify,
		NoIgnored: o.NoIgnored,
		Caches:    o.Caches,
		All:       o.All,
	})
	if done == nil {
		return nil, err
	}
	w.inner.Project.CollectSoon()
	outcome := outcomeOf(*done)
	return &outcome, err
}
