package catchup

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/overlay"
)

// Request describes a workspace that is about to run a task. The caller keeps layers from being collected.
type Request struct {
	Layers overlay.Store
	Stack  overlay.Stack
	Last   overlay.Stack // the previous catch-up, if its files can be relied on
	Memo   string        // the path of the memo, which says what that catch-up was made from

	// Git is the layers of git's state that a view of Stack last had, if their files can be relied on.
	Git     gitdir.Stored
	Freezer gitdir.Freezer
	// Clones are the git directories of more repositories to freeze, whether or not the workspace changes them.
	Clones []string
	// KeepsGit means that the layers in Git must stay, since a git may be at work on their files.
	KeepsGit bool

	// Ground is what has lain beneath the workspace's layers so far. Source is for making a new ground.
	Ground ground.Ground
	Source func() ground.Source
	// IsBranch means that the workspace keeps a branch, and so never follows the project again.
	IsBranch bool

	Repo    gitrepo.Repo
	Options plan.Options
	// Hidden returns a function that reports whether the task must not see a path. Settings is any string that changes
	// whenever that function does.
	Hidden   func() func(path string) bool
	Settings string
}

// Result is the layers that a run is to mount.
type Result struct {
	Stack     overlay.Stack // has the same changes as Request.Stack, and is usually the same layers
	CatchUp   overlay.Stack // at most one layer, which goes on top
	Git       gitdir.Stored
	Ground    ground.Ground // IsStill reports whether the workspace stands still
	Frozen    gitdir.Frozen // zero under KeepsGit
	Conflicts []string      // the paths that could not be merged, and stay as the workspace has them
}

// Previous is what a workspace's memo says of its last catch-up.
type Previous struct {
	memo memo
	// Holds reports whether the real project is still as it was at that catch-up. This is the slow part, so only the
	// first call does the work.
	Holds func() bool
}

// Recall reads a memo. It needs no Request, so that Holds can run while that is being made.
func Recall(ctx context.Context, memoFile string) Previous {
	last := readMemo(memoFile)
	holds := func() bool { return last.holds(ctx) }
	return Previous{memo: last, Holds: sync.OnceValue(holds)}
}

// For returns the previous catch-up, and whether it was made for r's layers and from git's present state. The caller
// must also check Holds.
func (p Previous) For(r Request) (_ Result, fits bool) {
	result := Result{Stack: r.Stack, CatchUp: r.Last, Git: r.Git, Conflicts: text.Convert[string](p.memo.Conflicts)}
	result.Ground = r.Ground
	if p.memo.Key != r.key(result) || p.memo.Digest == "" {
		return Result{}, false
	}
	if r.KeepsGit {
		return result, true
	}
	result.Frozen, fits = r.StillFrozen()
	return result, fits
}

// StillFrozen returns the frozen copy of the user's git state, and whether that copy is both up to date and the one in
// r.Git.
func (r Request) StillFrozen() (_ gitdir.Frozen, holds bool) {
	r.Freezer.Others = r.WithClones(text.Convert[string](r.Git.Others))
	frozen, holds := r.Freezer.Current()
	return frozen, holds && frozen.Layer == r.Git.Frozen
}

// Last returns the previous catch-up, and whether it will still do.
func Last(ctx context.Context, r Request) (_ Result, holds bool) {
	previous := Recall(ctx, r.Memo)
	result, fits := previous.For(r)
	return result, fits && previous.Holds()
}

// Make merges the workspace with the real project, and returns the layers for a run. It also writes the memo.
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

// key returns a string that changes whenever a result would be made from other layers. What the task's git has written
// since does not count.
func (r Request) key(result Result) string {
	stack, catchUp := strings.Join(layerIDs(result.Stack), ","), strings.Join(layerIDs(result.CatchUp), ",")
	isStill := strconv.FormatBool(result.Ground.IsStill())
	return strings.Join([]string{r.Settings, stack, catchUp, result.Git.Frozen.ID, isStill}, " ")
}

func layerIDs(stack overlay.Stack) (ids []string) {
	for _, layer := range stack {
		ids = append(ids, layer.ID)
	}
	return ids
}

func (r Request) merge(ctx context.Context, last memo) (Result, error) {
	stack, o, err := r.uncovered()
	if err != nil {
		return Result{}, err
	}
	result, err := r.freeze(ctx, o.entries)
	if err == nil {
		result.Stack = stack
		err = r.chooseGround(ctx, o.entries, &result)
	}
	if err != nil || len(stack) == 0 {
		return result, err
	}
	if !slices.Equal(stack, result.Stack) {
		stack = result.Stack
		if o, err = r.outline(stack); err != nil {
			return Result{}, err
		}
	}
	planned, next, err := r.toMerge(stack, o)
	if err != nil {
		return Result{}, err
	}
	hidden := r.Hidden()
	var layer []overlay.Entry
	merged, shown := planned, r.lastShown(last)
	if result.Ground.IsStill() {
		merged = slices.DeleteFunc(slices.Clone(planned), r.isWorkingFile)
		shown = slices.DeleteFunc(shown, func(e overlay.Entry) bool { return overlay.Find(planned, e.Path) == nil })
	}
	if len(next.stale) > 0 || hasGitState(r.Repo, planned) {
		layer, err = r.catchUp(ctx, merged, hidden, &result)
	}
	if err == nil {
		result.Git, err = r.completed(ctx, result, o.entries)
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
		shown:   shown,
	}
	layer, next.Builds = t.retime(layer)
	if len(layer) > 0 {
		mounted, err := r.Layers.Cover(stack, layer)
		if err != nil {
			return Result{}, err
		}
		result.CatchUp = mounted[len(stack):]
	}
	next.Key = r.key(result)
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
		return nil // the previous catch-up only lends its times and its files
	}
	newer := slices.DeleteFunc(slices.Clone(r.Stack), func(l overlay.Layer) bool {
		return slices.Contains(last.Stack, l.ID)
	})
	since, err := r.Layers.Lookup(newer)
	if err != nil {
		return nil
	}
	shown = slices.DeleteFunc(shown, func(e overlay.Entry) bool { return since.Find(e.Path) != nil })
	if since.Err() != nil {
		return nil
	}
	return shown
}

func hasGitState(repo gitrepo.Repo, entries []overlay.Entry) bool {
	return slices.ContainsFunc(entries, func(e overlay.Entry) bool {
		return e.IsGitPart() || repo.Owner(e.Path, false) != ""
	})
}
