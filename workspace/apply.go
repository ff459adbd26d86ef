package workspace

import (
	"context"
	"time"

	"github.com/ws/ws/internal/ops/gate"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/review"
)

// Prefer says which side wins a conflict. In a text file that can be merged, it decides only the lines that collide.
// With the zero value, a conflict stops the operation.
type Prefer string

// The sides that can win a conflict.
const (
	PreferMine      Prefer = "mine"      // the real file wins
	PreferWorkspace Prefer = "workspace" // the workspace's version wins
)

// ApplyOptions adjust an Apply. The zero value applies the pending changes inside the project.
type ApplyOptions struct {
	// Paths limits the apply to these paths, written as in ReviewOptions. Other changes stay pending.
	Paths []string
	// Skip lists paths whose changes stay pending.
	Skip []string
	// Partial applies only part of a file's change. It maps the file's absolute path to the content to write, such as
	// review.Diff.Keep returns. The rest of the change stays pending.
	Partial map[string][]byte
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
	// Expect makes the apply fail with ErrConflict unless the changes still have this digest. Take the digest from a
	// Review of everything, or from a Review with the same Paths and NoIgnored.
	Expect string
	// Prefer settles conflicts in favour of one side.
	Prefer Prefer
	// Outside also applies the changes outside the project, such as in home.
	Outside bool
	// Allow names the rules whose findings should not stop the apply.
	Allow []string
	// NoVerify skips the configured checks.
	NoVerify bool
	// NoIgnored leaves the files that git ignores pending.
	NoIgnored bool
	// Caches also copies into the user's tool caches the files that only the workspace's caches have. It works even
	// after the workspace has closed. No review, digest or check covers these files, and Undo does not remove them.
	Caches bool
	// All also applies the changes that the user has dropped in a review. See Workspace.KeepMarks.
	All bool
	// Caller is the sandbox of the agent that asks for the apply, if one does. The checks then run with at least its
	// profile, network, runtime and hidden paths, whatever the configuration says.
	Caller *Sandbox
}

// Outcome is what an apply, an undo or a gate did, or would have done. When conflicts, findings, checks or a stale
// digest stop the operation, the Outcome is returned together with the error, and lists every such reason.
type Outcome struct {
	*review.Review // the changes, with their conflicts and findings
	Workspace      string
	Checks         []CheckResult // the result of each configured check
	Pending        int           // how many changes are left in the workspace

	// Only Apply sets the fields below.

	// PendingOutside is how many of the Pending changes are outside the project.
	PendingOutside int
	// Applied means that changes became real. If there is an error too, only adding to the caches failed.
	Applied bool
	// Caches is nil unless ApplyOptions.Caches was carried out.
	Caches *CachesAdded
	// NeededCaches lists the cache directories in which the workspace has files that the project seems to need.
	// ApplyOptions.Caches would add those files.
	NeededCaches []string
	// LeftOut names the changes that stay pending, wholly or in part, because the user dropped them in a review.
	LeftOut []string
}

// CachesAdded is what an Apply added to the user's tool caches, or in a dry run would have added.
type CachesAdded struct {
	Files   int      `json:"files"`
	Bytes   int64    `json:"bytes"`
	Dirs    []string `json:"dirs,omitempty"` // the caches that received files
	LeftOut int      `json:"left_out"`       // how many sockets, links out of a cache and the like were skipped
}

// CheckResult is the result of one configured check.
type CheckResult struct {
	Name     string        `json:"name"`
	OK       bool          `json:"ok"`
	Skipped  bool          `json:"skipped"` // no changed file matched the check's patterns
	ExitCode int           `json:"exit_code"`
	Duration time.Duration `json:"duration_ns"`
	Output   string        `json:"output"` // what the check printed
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

// Apply makes the workspace's changes real, merged with the user's own edits. It applies all of the selected changes or
// none, and once it returns they survive a power cut. Project.Undo takes an apply back.
//
// It fails with ErrConflict for a conflict or a stale digest, and with ErrBlocked for a blocking finding or a failed
// check. The Outcome then says why. While a task runs it fails with ErrRunning, unless the workspace is from Live.
func (w *Workspace) Apply(ctx context.Context, o ApplyOptions) (*Outcome, error) {
	defer mount.AwaitAll(w.inner.Project)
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
	}, o.Caller.overrides())
	if done == nil {
		return nil, err
	}
	w.inner.Project.CollectSoon()
	outcome := outcomeOf(*done)
	return &outcome, err
}
