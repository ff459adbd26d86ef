//go:build linux

package pending

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// headRules returns the rules for the review of a head, which may be nil. The review must be classified.
func headRules(w project.Workspace, config policy.Config, h *store.Head, r *review.Review) review.Rules {
	rules := applyRules(config)
	rules.Dropped = droppedIn(h)
	if h != nil && len(r.Changes) > 0 {
		rules.Others = slices.Concat(unfinished(h.Ending), halfSaved(h, r), movedOut(w.Live(), r))
	}
	return rules
}

// Unfinished is the rule for changes that a failed command has left.
const Unfinished = "unfinished"

func unfinished(e store.Ending) []review.Finding {
	if e.Step == 0 {
		return nil
	}
	how := fmt.Sprintf("failed with exit status %d", e.ExitCode)
	if e.Stopped != "" {
		how = "was stopped (" + e.Stopped + ")"
	}
	message := fmt.Sprintf("step %d, the last to change files, %s; they may be half-written", e.Step, how)
	return []review.Finding{{Rule: Unfinished, Message: message}}
}

// halfSaved finds the changes that a paused task is in the middle of writing.
func halfSaved(h *store.Head, r *review.Review) (found []review.Finding) {
	for _, c := range r.Changes {
		if slices.Contains(h.BeingSaved, c.Path) {
			message := "the task has cut it short, and is still writing it"
			found = append(found, review.Finding{Rule: review.InUse, Path: r.Name(c.Path), Message: message})
		}
	}
	return found
}

// movedOut finds the deleted files whose content the task has put in /tmp, a cache or an image. No apply takes those.
func movedOut(live store.Live, r *review.Review) (found []review.Finding) {
	deleted := deletedBySize(r)
	if len(deleted) == 0 {
		return nil
	}
	isMoved := map[*review.Change]bool{}
	for _, dir := range live.Unapplied() {
		_ = fsx.Walk(dir, func(path string, st fsx.Stat) bool { // what can't be listed is of no use to the user either
			// A package manager has copies of all that it installs. A move keeps the file's time.
			candidates := slices.DeleteFunc(slices.Clone(deleted[st.Size]), func(c *review.Change) bool {
				return c.InIgnoredDir() && c.Old.Mtime != st.Mtime
			})
			if st.IsRegular() && len(candidates) > 0 {
				v, _ := overlay.Describe(fsx.Source{Rel: path}, st)
				for _, c := range candidates {
					isMoved[c] = isMoved[c] || v.SameContent(c.Old)
				}
			}
			return true
		})
	}
	const mostNamed = 20
	for _, c := range r.Changes {
		if isMoved[c] && len(found) < mostNamed {
			message := "it would be deleted, and the task's copy is in /tmp or a cache, which no apply takes; " +
				"have a task move it back, or discard the deletion"
			found = append(found, review.Finding{Rule: review.MovedOut, Path: r.Name(c.Path), Message: message})
		}
	}
	return found
}

// deletedBySize returns the deletions of files whose content is at no other changed path.
func deletedBySize(r *review.Review) map[int64][]*review.Change {
	deleted := map[int64][]*review.Change{}
	for _, c := range r.Changes {
		if c.Old.Mode.IsRegular() && c.Old.Size > 0 && !c.New.Mode.IsRegular() && c.Scope != review.Git {
			deleted[c.Old.Size] = append(deleted[c.Old.Size], c)
		}
	}
	keep := func(v overlay.Version) {
		if same := deleted[v.Size]; len(same) > 0 {
			deleted[v.Size] = slices.DeleteFunc(same, func(gone *review.Change) bool { return v.SameContent(gone.Old) })
		}
	}
	for _, c := range r.Changes {
		keep(c.New)
		if c.From != nil {
			keep(c.From.Old)
		}
	}
	maps.DeleteFunc(deleted, func(_ int64, changes []*review.Change) bool { return len(changes) == 0 })
	return deleted
}

// CheckFit is for work that is about to leave a workspace in another way than by an apply. It fails as an apply would
// for what a power cut may have torn, and for commits that hold what the user has dropped. retry is the command.
func CheckFit(ctx context.Context, w project.Workspace, h *store.Head, allow []string, retry string) error {
	for _, rule := range allow {
		if rule != review.Damaged && rule != review.Refused {
			return fault.New(fault.Usage, "--allow: no finding of %q stops this", rule).
				Next("name the rule that the refusal names")
		}
	}
	entries, err := w.Project.Store.Layers.Fold(h.Stack)
	if err != nil {
		return err
	}
	outcome := Outcome{Review: review.Recorded(entries, headOptions(w.Project, h))}
	outcome.Classify(ctx)
	rules := review.Rules{OnlyBlocking: true, OnlyFiles: len(h.Dropped) == 0, Dropped: droppedIn(h)}
	outcome.Findings = outcome.InspectStored(ctx, rules)
	outcome.Allow(allow...)
	if refused := outcome.Refusal(retry); refused != nil {
		return refused
	}
	return nil
}
