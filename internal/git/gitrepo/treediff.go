package gitrepo

import (
	"encoding/hex"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/index"
)

// Between returns the files in which two commits differ, as git diff-tree -r lists them.
func (s *Shortcut) Between(from, to string) (_ []RawChange, ok bool) {
	const mostTrees = 200 // git is quicker for more
	old, hasOld := s.commit(from)
	new, hasNew := s.commit(to)
	d := treeDiff{Shortcut: s, treesLeft: mostTrees, none: BlobName{Object: strings.Repeat("0", len(to))}}
	ok = hasOld && hasNew && d.add("", BlobName{old.tree, fsx.Dir}, BlobName{new.tree, fsx.Dir})
	return d.changes, ok
}

// treeDiff holds the state of one call of Between.
type treeDiff struct {
	*Shortcut
	treesLeft int
	none      BlobName // the side of a change that has no file
	changes   []RawChange
}

type treeEntry struct {
	name string // a tree's ends in a slash, which is how git sorts it
	BlobName
}

// add adds the changes at a path, which holds trees or else files. It reports whether it could read them all.
func (d *treeDiff) add(path string, old, new BlobName) (ok bool) {
	if old == new {
		return true
	}
	if !old.Mode.IsDir() && !new.Mode.IsDir() {
		d.changes = append(d.changes, RawChange{path, statusOf(old.Mode, new.Mode), old, new})
		return true
	}
	x, hasX := d.entries(old)
	y, hasY := d.entries(new)
	for ok = hasX && hasY; ok && len(x)+len(y) > 0; {
		switch {
		case len(y) == 0 || len(x) > 0 && x[0].name < y[0].name:
			ok = d.add(path+x[0].name, x[0].BlobName, d.none)
			x = x[1:]
		case len(x) == 0 || y[0].name < x[0].name:
			ok = d.add(path+y[0].name, d.none, y[0].BlobName)
			y = y[1:]
		default:
			ok = x[0] == y[0] || d.add(path+x[0].name, x[0].BlobName, y[0].BlobName)
			x, y = x[1:], y[1:]
		}
	}
	return ok
}

func statusOf(old, new fsx.Mode) string {
	switch {
	case old == 0:
		return "A"
	case new == 0:
		return "D"
	case old.Type() != new.Type():
		return "T"
	}
	return "M"
}

// treeModes are the modes that git writes. A tree with any other is left to git.
var treeModes = map[string]fsx.Mode{
	"40000": fsx.Dir, "100644": 0o100644, "100755": 0o100755, "120000": 0o120000, "160000": index.SubmoduleMode,
}

// entries parses a tree, each of whose entries is "MODE NAME", a NUL and a raw object name.
func (d *treeDiff) entries(tree BlobName) (entries []treeEntry, ok bool) {
	if tree == d.none {
		return nil, true
	}
	if d.treesLeft--; d.treesLeft < 0 {
		return nil, false
	}
	data, ok := d.read(tree.Object, plumbing.TreeObject)
	hashSize := len(tree.Object) / 2
	for rest, previous := string(data), ""; ok && rest != ""; rest = rest[hashSize:] {
		var label string
		label, rest, _ = strings.Cut(rest, "\x00")
		mode, name, _ := strings.Cut(label, " ")
		if treeModes[mode].IsDir() {
			name += "/"
		}
		if treeModes[mode] == 0 || len(rest) < hashSize || name <= previous {
			return nil, false
		}
		object := hex.EncodeToString([]byte(rest[:hashSize]))
		entries = append(entries, treeEntry{name, BlobName{object, treeModes[mode]}})
		previous = name
	}
	return entries, ok
}
