package pending

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// summary is the part of a workspace's line in a listing that takes a review to work out. A review starts git several
// times, so the summary is kept in the workspace's folder, for as long as nothing that it depends on changes.
type summary struct {
	Info
	Digest string // of the changes to the project's files; "" if there are none
	Key    string // see summaryKey
}

// summarise returns the kept summary if that still holds, and otherwise makes and keeps a new one.
func (r reading) summarise(ctx context.Context, config policy.Config) (s summary, _ error) {
	p, file := r.workspace.Project, r.workspace.Folder().Summary()
	entries, entriesErr := control.Entries(r.workspace, r.head)
	u, upstreamErr := UpstreamOf(ctx, p, r.head)
	if err := cmp.Or(entriesErr, upstreamErr); err != nil {
		return s, err
	}
	key := r.summaryKey(config, entries, u)
	data, _ := fsx.ReadFile(fsx.Disk, file) // there may be none
	if json.Unmarshal(data, &s) == nil && s.Key == key && !r.running {
		return s, nil
	}
	status, err := r.review(ctx, config, Query{Branch: r.head.Branch != nil})
	if err != nil {
		return summary{}, err
	}
	s = summary{Key: key}
	listed := status.Listed()
	if r.head.Branch != nil { // its commits have a column of their own
		listed = slices.DeleteFunc(listed, func(c *plan.Change) bool { return c.Scope == plan.Git })
	}
	s.Changes = len(listed)
	s.Conflicts = len(status.Conflicts())
	s.Findings = len(status.Findings)
	s.Added, s.Removed = status.Lines()
	// Attempts that agree still differ in their builds, and in the times of their commits.
	files := slices.DeleteFunc(status.Listed(), func(c *plan.Change) bool {
		return c.Scope != plan.Project || c.Folded()
	})
	if len(files) > 0 {
		s.Digest = plan.DigestOf(files...)
	}
	if r.head.Branch == nil {
		parting, _ := PartingOf(ctx, p, r.head, entries, u) // the review has said what is wrong with the commits
		status.Standing = standingOf(parting, u)
	}
	if at := status.Standing; at != nil {
		s.Branch, s.Ahead, s.Behind, s.Merged = at.Name, at.Ahead, at.Behind, at.Merged
	}
	isInUse := func(f review.Finding) bool { return f.Rule == review.InUse }
	if data, err := json.Marshal(s); err == nil && !r.running && !slices.ContainsFunc(status.Findings, isInUse) {
		_ = fsx.MkdirAll(fsx.Disk, fsx.Parent(file))
		_ = fsx.ReplaceFile(file, data, 0o600, false) // only speed depends on it
	}
	return s, nil
}

// summaryKey returns a text that differs whenever the summary may. A branch's depends on no real file but the rules for
// ignoring. Any other workspace's depends on the real file of each of its entries, and on git's state.
func (r reading) summaryKey(config policy.Config, entries []overlay.Entry, u Upstream) string {
	repo := r.workspace.Project.Repo()
	paths := []string{repo.Top + "/.gitignore", repo.Common + "/info/exclude"}
	key := sha256.New()
	fmt.Fprint(key, r.head.Stack, r.head.Ending, r.head.Dropped, u.Commit, config.User.Hash, config.Project.Hash)
	if r.head.Branch == nil {
		fmt.Fprint(key, repo.HEAD())
		paths = append(paths, repo.Dir+"/index", repo.Common+"/packed-refs", repo.Common+"/reftable")
		for _, e := range entries {
			if repo.KindAt(e.Path) != gitdir.Object && e.Path != repo.Common {
				paths = append(paths, e.Path)
			}
		}
	}
	for _, st := range fsx.ProbeAll(paths) {
		fmt.Fprint(key, " ", st.Ino, st.Ctime)
	}
	return hex.EncodeToString(key.Sum(nil))
}
