package tui

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
)

// Choice is the user's decision about what to apply: everything, except what Skip and Partial leave out.
type Choice struct {
	Skip    []string          // paths to leave pending
	Partial map[string][]byte // by path, the content of a file with only its kept hunks
	Digest  string            // of the review that the user chose from
}

// item is something to keep or drop: one file's change, or a group of changes that only go together.
type item struct {
	name    string
	change  *review.Change // nil for a group
	paths   []string
	about   func() []string // what to show for a group
	dropped bool            // the whole item is dropped
	without map[int]bool    // the dropped hunks of an item that is partly kept
	diff    *review.Diff    // loaded when first needed
	context int             // lines of context in diff
	viewed  bool
	key     func() string // the key of the item's mark, which changes whenever the item does
}

func itemsOf(r *review.Review, style review.Style) (items []*item) {
	hasGit := false
	for _, c := range r.Listed() {
		if c.Scope == review.Git {
			hasGit = true
		} else if standsAlone(c, style) {
			items = append(items, fileItem(r, c, style))
		}
	}
	if !style.Ignored {
		for _, g := range r.FoldedGroups() {
			items = append(items, groupItem(r, g, " (new, ignored only by the task)"))
		}
		for _, g := range r.IgnoredGroups() {
			if g.Changes = slices.DeleteFunc(g.Changes, review.IsUsersOwn); len(g.Changes) > 0 {
				items = append(items, groupItem(r, g, " (ignored)"))
			}
		}
	}
	if hasGit {
		about := sync.OnceValue(func() []string { return r.GitDetails(context.Background()) })
		// Git's files change with every git status, and mean the same.
		key := func() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(about(), "\n")))) }
		items = append(items, &item{name: "git state", paths: r.GitDirs(), about: about, key: key})
	}
	return items
}

func groupItem(r *review.Review, g review.Group, kind string) *item {
	about := func() []string {
		lines := []string{g.Tally(), ""}
		for _, c := range g.Changes {
			lines = append(lines, review.Letter(c)+" "+r.Label(c))
		}
		return lines
	}
	key := sync.OnceValue(func() string { return review.DigestOf(g.Changes...) })
	it := &item{name: g.Label + kind, about: about, key: key}
	for _, c := range g.Changes {
		it.paths = append(it.paths, c.Path)
	}
	if g.Changes[0].InIgnoredDir() {
		it.paths = []string{g.Path}
	}
	return it
}

// standsAlone reports whether a change gets an item of its own.
func standsAlone(c *review.Change, style review.Style) bool {
	switch c.Scope {
	case review.Project:
		return style.Ignored || !c.Folded()
	case review.Ignored:
		return style.Ignored || review.IsUsersOwn(c)
	case review.Outside:
		return style.Outside
	}
	return false
}

func fileItem(r *review.Review, c *review.Change, style review.Style) *item {
	it := &item{
		name:    r.Name(c.Path),
		change:  c,
		paths:   []string{c.Path},
		without: map[int]bool{},
		context: style.Context,
		key:     sync.OnceValue(func() string { return review.DigestOf(c) }),
		dropped: c.Conflict != "",
	}
	if c.From != nil {
		it.paths = append(it.paths, c.From.Path)
	}
	return it
}

func (it *item) load() *review.Diff {
	if it.diff == nil {
		it.diff = &review.Diff{}
		if it.change != nil {
			it.diff = review.DiffOf(it.change, it.context)
		}
	}
	return it.diff
}

func (it *item) hasChoosableHunks() bool {
	return it.change != nil && it.change.Divisible() && len(it.load().Hunks) > 0
}

func (it *item) keeps(hunk int) bool { return !it.dropped && !it.without[hunk] }

func (it *item) set(keep bool) {
	it.dropped = !keep
	clear(it.without)
}

func (it *item) setHunk(hunk int, keep bool) {
	if !it.hasChoosableHunks() || len(it.diff.Hunks) == 1 {
		it.set(keep)
		return
	}
	for i := range it.diff.Hunks {
		if it.dropped {
			it.without[i] = true
		}
	}
	it.dropped = false
	it.without[hunk] = true
	if keep {
		delete(it.without, hunk)
	} else if len(it.without) == len(it.diff.Hunks) {
		it.set(false)
	}
}

// notes returns the lines to show above an item's hunks, such as its findings.
func (it *item) notes(r *review.Review) (lines []string) {
	if it.change == nil {
		return it.about()
	}
	for _, f := range r.Findings {
		if f.Path == it.name {
			lines = append(lines, f.String())
		}
	}
	lines = append(lines, review.Notes(it.change)...)
	if r.IsStaged(it.change) {
		lines = append(lines,
			"it is staged or committed too; what you drop is unstaged, and stops a commit that holds it")
	}
	const executable = 0o100
	old := it.change.Old.Mode
	new := it.change.New.Mode
	flipped := old.IsRegular() && new.IsRegular() && (old^new)&executable != 0
	switch {
	case flipped && new&executable != 0:
		lines = append(lines, "it becomes executable")
	case flipped:
		lines = append(lines, "it is no longer executable")
	case new.IsLink():
		lines = append(lines, "a link to "+text.Path(it.change.New.Link))
	}
	if about := it.load().Describe(it.change); about != "" {
		lines = append(lines, about)
	}
	return lines
}

// choiceOf returns the Choice that the items stand for, or nil if no item is kept.
func choiceOf(r *review.Review, items []*item) *Choice {
	if !slices.ContainsFunc(items, isKept) {
		return nil
	}
	return dropsOf(r, items)
}

func dropsOf(r *review.Review, items []*item) *Choice {
	choice := &Choice{Partial: map[string][]byte{}, Digest: r.Digest()}
	for _, it := range items {
		if it.dropped {
			choice.Skip = append(choice.Skip, it.paths...)
		} else if len(it.without) > 0 {
			choice.Partial[it.change.Path] = it.diff.Keep(it.keeps)
		}
	}
	return choice
}

// split cuts a hunk at its unchanged lines. The pieces are dropped if the hunk was.
func (it *item) split(hunk int) {
	before := it.without
	added := it.diff.Split(hunk)
	it.without = map[int]bool{}
	for i := range it.diff.Hunks {
		origin := min(i, max(hunk, i-added)) // its number before the split
		if before[origin] {
			it.without[i] = true
		}
	}
}
