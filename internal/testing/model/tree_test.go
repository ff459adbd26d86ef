package model

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/review"
)

// node is what a path holds. The zero node is nothing.
type node struct {
	kind    string // as find prints it: f, d or l; or g, for a fact about the repository
	mode    string
	content string // a file's lines, a link's target or a fact's value
}

func (n node) lines() []string { return strings.Fields(n.content) }

func (n node) hasMarkers() bool {
	return strings.Contains(n.content, "<<<<<<< mine") || strings.Contains(n.content, ">>>>>>> workspace")
}

type tree map[string]node

// Facts about the repository are at paths that start with these.
const (
	gitFacts     = "git:"
	headFact     = gitFacts + "HEAD"
	positionFact = gitFacts + "position" // HEAD with its commit
	indexFacts   = gitFacts + "index/"
	stashFacts   = gitFacts + "stash/"
	stashOrder   = gitFacts + "order" // not compared as a whole: see checkStashOrder
)

func isFact(path string) bool { return strings.HasPrefix(path, gitFacts) }

// listing defines shell functions that print for parseTree the current directory,
// the times of its files, and one file, which a live overlay may still have though it no longer lists it.
// The first reads refs from their files, since git won't list any once one is broken.
const listing = `
list() {
	find . -name .git -prune -o -printf 'node %y %m %p %l\n'
	grep -r --exclude-dir=.git '' . | sed 's/^/line /'
	if [ -d .git ]; then
		if [ -d .git/reftable ]; then records; else reffiles; fi
		git ls-files -s | sed 's/^/index /'
	fi
	echo end
} 2>/dev/null
reffiles() {
	sed 's/^/packed /' .git/packed-refs
	grep -r '' .git/HEAD .git/refs | sed 's/^/loose /'
	sed 's/^/stash /' .git/logs/refs/stash
}
records() {
	branch=$(git symbolic-ref -q HEAD) && echo "loose HEAD:ref: $branch" || echo "loose HEAD:$(git rev-parse HEAD)"
	for ref in refs/heads/main refs/heads/x refs/heads/y refs/tags/v1 refs/tags/v2; do
		object=$(git rev-parse -q --verify $ref) && echo "packed $object $ref"
	done
	git rev-list -g refs/stash | tac | sed 's/^/stash - /'
}
stamps() {
	find . -name objects -prune -o -printf 'node s %i,%C@ %p\n'
	echo end
} 2>/dev/null
peek() {
	if [ -f "$1" ]; then
		find "./$1" -printf 'node %y %m %p\n'
		grep -H '' "./$1" | sed 's/^/line /'
	fi
	echo end
} 2>/dev/null
`

func parseTree(text string) tree {
	t := tree{}
	appendTo := func(path, kind, content string) {
		n := t[path]
		n.kind, n.content = kind, n.content+content
		t[path] = n
	}
	for line := range strings.Lines(text) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		words := strings.Fields(rest)
		switch path, value, _ := strings.Cut(rest, ":"); kind {
		case "node":
			t[strings.TrimPrefix(words[2], "./")] = node{words[0], words[1], strings.Join(words[3:], "")}
		case "line":
			appendTo(strings.TrimPrefix(path, "./"), "f", value+"\n")
		case "packed":
			if len(words) == 2 {
				t[gitFacts+words[1]] = node{kind: "g", content: words[0]}
			}
		case "loose":
			t[gitFacts+strings.TrimPrefix(path, ".git/")] = node{kind: "g", content: value}
		case "stash":
			appendTo(stashFacts+words[1], "g", "")
			appendTo(stashOrder, "g", words[1]+" ")
		case "index":
			appendTo(indexFacts+words[3], "g", strings.Join(words[:3], ","))
		}
	}
	delete(t, gitFacts+"refs/stash") // it follows its log
	if head := t[headFact].content; head != "" {
		t[positionFact] = node{kind: "g", content: head + t[gitFacts+strings.TrimPrefix(head, "ref: ")].content}
	}
	return t
}

// paths returns every path of the trees, sorted.
func paths(trees ...tree) []string {
	all := map[string]node{}
	for _, t := range trees {
		maps.Copy(all, t)
	}
	delete(all, stashOrder)
	return slices.Sorted(maps.Keys(all))
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// related reports whether one path is, or is above, the other.
func related(a, b string) bool { return within(a, b) || within(b, a) }

// change is what happened to one path.
type change struct {
	from, to node
	// raced means that the user changed the path, or one above it, while the task ran.
	raced bool
	// unsaved is what the path held before that change of the user's. The task may have found either version.
	unsaved node
	// uncertain means that nobody can tell what the task found there. That is a fair conflict, and never a loss.
	uncertain bool
	// remade means that it raced on live files, at an untracked path that the task may have deleted first.
	remade bool
	// agreed means that the user, in doing so, left it just as the task did.
	agreed bool
	// loose means that it was made in a still workspace after the user had moved HEAD, so that from is a guess.
	loose bool
}

// delta is a set of changes.
type delta map[string]change

func compare(before, after tree) delta {
	d := delta{}
	for _, path := range paths(before, after) {
		if before[path] != after[path] {
			d[path] = change{from: before[path], to: after[path]}
		}
	}
	return d
}

func (d delta) touches(path string) bool {
	for changed := range d {
		if related(changed, path) {
			return true
		}
	}
	return false
}

func (d delta) String() string {
	var lines strings.Builder
	for _, path := range slices.Sorted(maps.Keys(d)) {
		fmt.Fprintf(&lines, "\n\t%s: %q to %q", path, d[path].from, d[path].to)
	}
	return lines.String()
}

// keeps reports whether result has all that changed from base to side.
func keeps(base, side, result node) bool {
	switch {
	case side == base:
		return true
	case side == node{} && base.kind == "d":
		return result.kind != "d" // whoever put a file there has removed the directory too
	case side.kind != result.kind:
		return false
	case side.mode != result.mode && (side.mode != base.mode || side.kind != base.kind):
		return false
	case side.kind != "f":
		return side.content == result.content
	}
	had, has, got := base.lines(), side.lines(), result.lines()
	for _, line := range slices.Concat(had, has) {
		wanted := slices.Contains(has, line)
		if wanted != slices.Contains(had, line) && wanted != slices.Contains(got, line) {
			return false
		}
	}
	return true
}

// merge is one apply or undo, made or only reviewed.
type merge struct {
	workspace    string
	theirs       delta
	mine, result tree
	conflicts    []string // the paths that ws named
	prefer       string
	undo         bool
	parted       bool // the workspace stands still, and the user has moved HEAD
	movesHead    bool
	contended    []string // see space
	// review is set if the merge is only reviewed.
	review *review.Review
	// isJudged, if set, tells the paths that another rule judges.
	isJudged func(path string) bool
}

// contested reports whether a conflict covers a path.
func (m merge) contested(path string) bool {
	return slices.ContainsFunc(m.conflicts, func(conflict string) bool {
		return related(conflict, path) || isFact(path) && m.covers(conflict, path)
	})
}

// covers reports whether a conflict at a path in the repository decides a fact.
func (m merge) covers(conflict, fact string) bool {
	switch part, _ := strings.CutPrefix(conflict, ".git/"); {
	case part == conflict:
		return false
	case part == "index":
		return strings.HasPrefix(fact, indexFacts)
	case strings.HasSuffix(part, "refs/stash"):
		return strings.HasPrefix(fact, stashFacts)
	case part == "HEAD": // if the user's HEAD stays, so do its branch and the files that it has staged
		isBranch := "ref: "+strings.TrimPrefix(fact, gitFacts) == m.mine[headFact].content
		return fact == headFact || fact == positionFact || isBranch || strings.HasPrefix(fact, indexFacts)
	case m.theirs[headFact].to.content == "ref: "+part:
		return fact == gitFacts+part || m.covers(".git/HEAD", fact) // HEAD can't go to a branch that stays the user's
	default:
		return fact == gitFacts+part || fact == positionFact
	}
}

// isFair reports whether both sides have touched the file that a conflict is about.
// TestRefs and package gitstate judge the conflicts in git's state.
func (m merge) isFair(conflict string) bool {
	if within(conflict, ".git") || m.parted || slices.Contains(m.contended, conflict) {
		return true
	}
	if dir := filepath.Dir(conflict); slices.Contains(m.contended, dir) && m.mine[dir].kind != "d" {
		return true // both sides made its directory, and the user has removed that
	}
	for path, c := range m.theirs {
		if m.mine[path] == (node{}) && shareLines(c.from, m.mine[conflict]) {
			return true // the user has renamed it to that
		}
		if path != conflict && slices.Contains(m.conflicts, path) && shareLines(c.from, m.theirs[conflict].to) {
			return true // the task has renamed a file that is in conflict
		}
		if !related(conflict, path) {
			continue
		}
		if c.raced || c.uncertain || c.loose || c.to.hasMarkers() || m.mine[path] != c.from {
			return true
		}
		for _, other := range paths(m.mine) {
			_, isPending := m.theirs[other]
			if within(other, path) && !isPending && c.to.kind != "d" {
				return true // the user has put something in a directory that the task removed
			}
		}
		if dir := filepath.Dir(path); m.mine[dir].kind != "d" && m.theirs[dir] == (change{}) {
			return true // the user has removed its directory
		}
	}
	return false
}

// check returns what is wrong with the merge's result.
func (m merge) check() error {
	for _, conflict := range m.conflicts {
		if !m.isFair(conflict) && !m.followed().isFair(conflict) {
			return fmt.Errorf("%s is in conflict, though only one side has touched it:%v", conflict, m.theirs)
		}
	}
	m = m.followed()
	all := tree{}
	for path := range m.theirs {
		all[path] = node{}
	}
	for _, path := range paths(all, m.mine, m.result) {
		mine, result := m.mine[path], m.result[path]
		c, pending := m.theirs[path]
		if !pending {
			c = change{from: mine, to: mine}
		}
		if c.to.hasMarkers() && !c.from.hasMarkers() && c.to != mine && m.prefer != "" {
			c.to = settled(c, m.prefer, result)
		}
		contested := m.contested(path)
		problem := ""
		switch {
		case contested && m.prefer == "":
		case path == positionFact, m.isJudged != nil && m.isJudged(path):
		case !pending && result != mine && !(contested && m.prefer == "workspace"):
			problem = "the user's version is replaced, though nothing is pending there"
		case !keeps(c.from, mine, result) && !(contested && m.prefer == "workspace") && !c.isAddedAnew(mine):
			problem = "the user's change is lost"
		case !keeps(c.from, c.to, result) && !(contested && m.prefer == "mine") && !m.isSettled(path, c):
			problem = "the pending change is lost"
		case !contested && mine == c.from && result != c.to && !m.isSettled(path, c):
			problem = "the result is not the workspace's version"
		}
		if problem != "" {
			return fmt.Errorf("%s: %s\n\tbase      %q\n\tworkspace %q\n\tmine      %q\n\tresult    %q\n\tconflicts %q",
				path, problem, c.from, c.to, mine, result, m.conflicts)
		}
	}
	return nil
}

// settled returns the preferred side of a file with markers. If that is empty, it may be no file.
func settled(c change, prefer string, result node) node {
	n, side := c.to, ""
	n.content = ""
	for line := range strings.Lines(c.to.content) {
		switch {
		case line[0] == '<':
			side = "mine"
		case line[0] == '=' && side == "mine":
			side = "workspace"
		case line[0] == '>':
			side = ""
		case side == "" || side == prefer:
			n.content += line
		}
	}
	if n.content == "" && result == (node{}) {
		return result
	}
	return n
}

// isAddedAnew reports whether both sides have deleted an entry, which is agreement, and the task has then made another.
func (c change) isAddedAnew(mine node) bool { return c.remade && mine == node{} }

// isSettled reports whether a change rightly has no more effect.
func (m merge) isSettled(path string, c change) bool {
	// Both deleted it in one run, or made it the same directory, after which the path is the user's again.
	isAgreed := c.raced && (c.to == node{} && (c.agreed || m.mine[path] != c.from) || c.agreed && c.to.kind == "d")
	// An undo leaves a directory in which the user has put something.
	isFilled := m.undo && c.from.kind == "d" && c.to == node{} &&
		slices.ContainsFunc(paths(m.result), func(other string) bool { return other != path && within(other, path) })
	// Nor does it change the mode of a directory that the user has brought back already.
	isBack := m.undo && c.from.kind != "d" && c.to.kind == "d" && m.mine[path].kind == "d"
	// A task that ends with the version from before the user's save has given up its own edit, and the save stays.
	isGivenUp := c.raced && c.to.kind == "f" && c.to == c.unsaved
	return isAgreed || isGivenUp || isFilled || isBack || c.isAddedAnew(m.mine[path]) && c.to.kind == "d"
}
