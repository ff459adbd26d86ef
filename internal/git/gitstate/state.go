package gitstate

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/index"
)

// State is the state of one repository, with its linked worktrees, or some of that state.
//
// A key is a part's name: the path that git would use if every ref were a file, such as "refs/heads/main",
// "logs/HEAD" or "worktrees/hotfix/index". The value is that file's content, even if the ref is really in
// packed-refs or a reftable, so that git gc changes no ref in a State. HEAD has an extra line: see HEAD.
type State map[string]string

// Unknown is the content of a base's part if nobody can tell what the task began with. It equals no real content.
const Unknown = "\x00unknown"

// Kind says by which rules a part is merged.
type Kind int

const (
	OtherPart   Kind = iota // has no rules, so changes by both sides conflict
	HEADPart                // see HEAD
	RefPart                 // an object's name, or "ref: " and another ref's
	LogPart                 // a reflog
	IndexPart               // an index file that is not split
	ConfigPart              // a configuration file
	NotePart                // a scratch file such as FETCH_HEAD, which is never worth a conflict
	ShallowPart             // the commits at which a shallow clone's history stops
)

var notes = []string{"COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "TAG_EDITMSG"}

// KindOf returns the kind of the part that has a name.
func KindOf(name string) Kind {
	switch _, own := CutWorktree(name); {
	case own == "HEAD":
		return HEADPart
	case fsx.Beneath(own, "refs"):
		return RefPart
	case fsx.Beneath(own, "logs"):
		return LogPart
	case own == "index":
		return IndexPart
	case own == "config" || own == "config.worktree":
		return ConfigPart
	case own == "shallow":
		return ShallowPart
	case slices.Contains(notes, own):
		return NotePart
	}
	return OtherPart
}

// CutWorktree splits a part's name into the worktree and own, the name within that worktree. Throughout this package a
// worktree is named by the prefix of its parts: "" for the main worktree, and "worktrees/ID/" for a linked worktree.
func CutWorktree(name string) (worktree, own string) {
	rest, isLinked := strings.CutPrefix(name, "worktrees/")
	_, own, found := strings.Cut(rest, "/")
	if !isLinked || !found {
		return "", name
	}
	return name[:len(name)-len(own)], own
}

// logOf returns the name of the log of a ref or a HEAD.
func logOf(name string) string {
	worktree, own := CutWorktree(name)
	return worktree + "logs/" + own
}

// Has reports whether the state has a part, even an empty part.
func (v State) Has(name string) bool {
	_, found := v[name]
	return found
}

// Value returns a ref, or another part that is one line, without the line's end; "" if there is no such part.
func (v State) Value(name string) string { return strings.TrimSpace(v[name]) }

// SetValue stores a part that is one line. An empty value deletes the part.
func (v State) SetValue(name, value string) {
	if value == "" {
		delete(v, name)
	} else {
		v[name] = value + "\n"
	}
}

// take gives a part the content that it has in another state, or deletes it if that state lacks it.
func (v State) take(name string, from State) {
	if from.Has(name) {
		v[name] = from[name]
	} else {
		delete(v, name)
	}
}

// longestChain is how many symbolic refs git follows.
const longestChain = 5

// Resolve follows symbolic refs from a name, and returns the last ref on the way. That ref need not exist.
func (v State) Resolve(name string) string {
	for range longestChain {
		target, isSymbolic := strings.CutPrefix(v.Value(name), "ref: ")
		if !isSymbolic {
			break
		}
		name = target
	}
	return name
}

// worktrees returns the sorted prefixes of the worktrees that have a HEAD in the state.
func (v State) worktrees() (worktrees []string) {
	for name := range v {
		if worktree, own := CutWorktree(name); own == "HEAD" {
			worktrees = append(worktrees, worktree)
		}
	}
	slices.Sort(worktrees)
	return worktrees
}

// Differences returns the sorted names of the parts that mean something else in one state than in the other.
func Differences(a, b State) (names []string) {
	for name := range a {
		if !agree(a, b, name) {
			names = append(names, name)
		}
	}
	for name := range b {
		if !a.Has(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// agree reports whether a part means the same in two states. Indexes are compared by their entries, because git status
// rewrites an index's bytes without changing what is staged.
func agree(a, b State, name string) bool {
	switch {
	case a.Has(name) != b.Has(name):
		return false
	case a[name] == b[name]:
		return true
	case KindOf(name) != IndexPart:
		return false
	}
	first, firstErr := a.Index(name)
	second, secondErr := b.Index(name)
	return firstErr == nil && secondErr == nil && index.Same(first.Entries, second.Entries)
}

// Index parses the named index part. A missing part gives an empty index.
func (v State) Index(name string) (index.Index, error) { return index.Parse([]byte(v[name]), nil) }

// IsObjectName reports whether a ref's value names an object rather than another ref.
func IsObjectName(value string) bool {
	return (len(value) == 40 || len(value) == 64) && strings.Trim(value, "0123456789abcdef") == ""
}

// IsRefName reports whether name is safe to use as the path of a ref. A task chooses the names, so a name must not lead
// out of refs/ or to a lock file. Git's own rules for names are stricter.
func IsRefName(name string) bool {
	badEnd := strings.HasSuffix(name, "/") || strings.HasSuffix(name, ".lock")
	badComponent := strings.Contains(name, "/.") || strings.Contains(name, "//")
	badCharacter := strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' })
	return strings.HasPrefix(name, "refs/") && !badEnd && !badComponent && !badCharacter
}
