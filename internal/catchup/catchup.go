//go:build unix

package catchup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
)

// Request is a workspace that is about to run a task. The caller keeps layers from being collected.
type Request struct {
	Layers overlay.Store
	Stack  overlay.Stack
	Last   overlay.Stack // the previous catch-up, if its files can be relied on
	Memo   string        // the file that says what that was made from

	Repo    gitstate.Repo
	Options review.Options
	// Hidden returns a test for the paths that the task must not see. Settings differs whenever that does.
	Hidden   func() func(path string) bool
	Settings string
}

// Result is what to mount.
type Result struct {
	Stack     overlay.Stack // means the same as the request's, and usually is that
	CatchUp   overlay.Stack // at most one layer, which goes on top
	Conflicts []string      // the paths that stay as the workspace has them
}

// Previous is what a workspace's memo says of its last catch-up.
type Previous struct {
	memo memo
	// Holds reports whether the real project is still as it was then. It is the slow part, and looks only once.
	Holds func() bool
}

// Recall reads a memo. It needs no Request, so that Holds can run while that is being made.
func Recall(ctx context.Context, memoFile string) Previous {
	last := readMemo(memoFile)
	holds := func() bool { return last.holds(ctx) }
	return Previous{memo: last, Holds: sync.OnceValue(holds)}
}

// For returns the catch-up, if it was made for the layers of a request.
func (p Previous) For(r Request) (_ Result, fits bool) {
	if p.memo.Key != r.key(r.Stack, r.Last) || p.memo.Digest == "" {
		return Result{}, false
	}
	return Result{Stack: r.Stack, CatchUp: r.Last, Conflicts: text.Convert[string](p.memo.Conflicts)}, true
}

// Last returns the previous catch-up, if that will still do.
func Last(ctx context.Context, r Request) (_ Result, holds bool) {
	previous := Recall(ctx, r.Memo)
	result, fits := previous.For(r)
	return result, fits && previous.Holds()
}

// Make catches up with the real project.
func Make(ctx context.Context, r Request) (Result, error) {
	last := readMemo(r.Memo)
	// A file that the user saves between the merge and its copying no longer matches its hash.
	for tries := 1; ; tries++ {
		result, err := r.merge(ctx, last)
		if tries == 3 || !errors.Is(err, overlay.ErrDamaged) {
			return result, err
		}
	}
}

func (r Request) key(stack, catchUp overlay.Stack) string {
	return r.Settings + " " + strings.Join(layerIDs(stack), ",") + " " + strings.Join(layerIDs(catchUp), ",")
}

func layerIDs(stack overlay.Stack) (ids []string) {
	for _, layer := range stack {
		ids = append(ids, layer.ID)
	}
	return ids
}

func (r Request) merge(ctx context.Context, last memo) (Result, error) {
	stack, entries, err := r.uncovered()
	if err != nil {
		return Result{}, err
	}
	entries = r.withPassages(stack, entries)
	next := newMemo(r.Repo, entries)
	planned := entries
	if !mayHaveRenames(entries, next.stale) {
		planned = withoutNewTrees(r.Repo, entries)
	}
	result := Result{Stack: stack}
	hidden := r.Hidden()
	var layer []overlay.Entry
	if len(next.stale) > 0 || r.Repo.UsesTables() || hasGitState(r.Repo, planned) {
		layer, result.Conflicts, err = review.CatchUp(ctx, planned, r.Options, hidden)
	}
	if err != nil {
		return Result{}, err
	}
	t := timing{
		ctx:     ctx,
		repo:    r.Repo,
		root:    r.Options.Root,
		entries: planned,
		hidden:  hidden,
		shown:   r.lastShown(last),
	}
	layer, next.Builds = t.retime(layer)
	if len(layer) > 0 {
		mounted, err := r.Layers.Cover(stack, layer)
		if err != nil {
			return Result{}, err
		}
		result.CatchUp = mounted[len(stack):]
	}
	next.Key = r.key(stack, result.CatchUp)
	next.Stack = layerIDs(stack)
	next.CatchUp = layerIDs(result.CatchUp)
	next.Conflicts = text.Convert[text.Raw](result.Conflicts)
	next.watchAlso(layer, result.Conflicts)
	next.write(r.Memo)
	return result, nil
}

// lastShown returns the entries of the previous catch-up, without the paths that a step has changed since.
func (r Request) lastShown(last memo) []overlay.Entry {
	if !slices.Equal(last.CatchUp, layerIDs(r.Last)) {
		return nil
	}
	shown, err := r.Layers.Fold(r.Last)
	if err != nil || len(shown) == 0 {
		return nil // it only lends its times and its files
	}
	newer := slices.DeleteFunc(slices.Clone(r.Stack), func(l overlay.Layer) bool {
		return slices.Contains(last.Stack, l.ID)
	})
	since, _ := r.Layers.Fold(newer) // the whole stack has just been read
	return slices.DeleteFunc(shown, func(e overlay.Entry) bool { return overlay.Find(since, e.Path) != nil })
}

func hasGitState(repo gitstate.Repo, entries []overlay.Entry) bool {
	return slices.ContainsFunc(entries, func(e overlay.Entry) bool {
		return e.Flags&overlay.Virtual != 0 || repo.Owner(e.Path, false) != ""
	})
}

// mayHaveRenames reports whether the user has changed something that the task deleted, and so may have renamed.
func mayHaveRenames(entries []overlay.Entry, stale []string) bool {
	return slices.ContainsFunc(stale, func(path string) bool {
		return !overlay.Find(entries, path).After.Mode.Exists()
	})
}

// isNewTree reports whether an entry is a directory of the task's making, which the real project still lacks.
func isNewTree(repo gitstate.Repo, e *overlay.Entry) bool {
	isNew := e.After.Mode.IsDir() && !e.Before.Mode.Exists() && !e.Before.Unknown
	return isNew && repo.Owner(e.Path, true) == "" && !fsx.Probe(e.Path).Exists()
}

// withoutNewTrees leaves out what is beneath such directories. Nothing of the user's can be there.
func withoutNewTrees(repo gitstate.Repo, entries []overlay.Entry) (kept []overlay.Entry) {
	for i := 0; i < len(entries); i++ {
		kept = append(kept, entries[i])
		if isNewTree(repo, &entries[i]) {
			i += len(overlay.Beneath(entries, entries[i].Path))
		}
	}
	return kept
}
