//go:build linux

package tui

import (
	"context"
	"slices"

	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
)

// Choice is what the user does not want applied.
type Choice struct {
	Skip    []string          // paths to leave pending
	Partial map[string][]byte // content with only the kept hunks
}

// item is something to keep or drop: a file, or changes that only go together.
type item struct {
	name    string
	change  *review.Change // nil for a group
	paths   []string
	about   func() []string // what to show for a group
	dropped bool            // all of it
	without map[int]bool    // or these hunks
	diff    *review.Diff    // loaded when first needed
	context int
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
	for _, g := range r.IgnoredGroups() {
		if style.Ignored {
			break
		}
		about := func() []string {
			lines := []string{g.Tally(), ""}
			for _, c := range g.Changes {
				lines = append(lines, c.Letter()+" "+r.Label(c))
			}
			return lines
		}
		it := &item{name: g.Label + " (ignored)", about: about}
		for _, c := range g.Changes {
			it.paths = append(it.paths, c.Path)
		}
		items = append(items, it)
	}
	if hasGit {
		about := func() []string { return r.GitDetails(context.Background()) }
		items = append(items, &item{name: "git state", paths: r.GitDirs(), about: about})
	}
	return items
}

// standsAlone reports whether a change gets an item of its own.
func standsAlone(c *review.Change, style review.Style) bool {
	switch c.Scope {
	case review.Project:
		return true
	case review.Ignored:
		return style.Ignored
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
			it.diff = it.change.Diff(it.context)
		}
	}
	return it.diff
}

func (it *item) hasChoosableHunks() bool {
	return it.change != nil && it.change.Divisible() && len(it.load().Hunks) > 0
}

func (it *item) divisible() bool { return it.hasChoosableHunks() && len(it.load().Hunks) > 1 }

func (it *item) keeps(hunk int) bool { return !it.dropped && !it.without[hunk] }

func (it *item) set(keep bool) {
	it.dropped = !keep
	clear(it.without)
}

func (it *item) setHunk(hunk int, keep bool) {
	if !it.divisible() {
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

// notes is what to say above an item's hunks.
func (it *item) notes(r *review.Review) (lines []string) {
	if it.change == nil {
		return it.about()
	}
	for _, f := range r.Findings {
		if f.Path == it.name {
			lines = append(lines, f.String())
		}
	}
	lines = append(lines, it.change.Notes()...)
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

// choiceOf returns nil if nothing is kept.
func choiceOf(items []*item) *Choice {
	if !slices.ContainsFunc(items, func(it *item) bool { return !it.dropped }) {
		return nil
	}
	choice := &Choice{Partial: map[string][]byte{}}
	for _, it := range items {
		if it.dropped {
			choice.Skip = append(choice.Skip, it.paths...)
		} else if len(it.without) > 0 {
			choice.Partial[it.change.Path] = it.diff.Keep(it.keeps)
		}
	}
	return choice
}
