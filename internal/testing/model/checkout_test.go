package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// version is the files of a working tree or of a commit: the lines of each, by path. The word "exists" comes before a
// file's lines, so that an empty file differs from none.
type version map[string][]string

// line is one line of one file.
type line struct{ path, text string }

func (v version) has(l line) bool { return slices.Contains(v[l.path], l.text) }

func (v version) differs(other version, path string) bool { return !slices.Equal(v[path], other[path]) }

// allLines returns every line of some versions, in a fixed order.
func allLines(versions ...version) (lines []line) {
	for _, v := range versions {
		for _, path := range slices.Sorted(maps.Keys(v)) {
			for _, text := range v[path][1:] {
				lines = append(lines, line{path, text})
			}
		}
	}
	return lines
}

// checkout is what one side has.
type checkout struct {
	files, head version
	commit      string             // the one that HEAD is at
	stashes     map[string]version // by commit
}

// listCheckout is a script for parseCheckout.
const listCheckout = `{
	git rev-parse HEAD | sed 's|^|line commit/id:|'
	find . -name .git -prune -o -type f -printf 'line files/%P:exists\n'
	grep -r --exclude-dir=.git '' . | sed 's|^./|line files/|'
	for commit in HEAD $(git stash list --format=%H); do
		echo line $commit/:exists # even if it has no file
		git ls-tree -r --name-only $commit | sed "s|.*|line $commit/&:exists|"
		git grep '' $commit | sed 's|:|/|; s|^|line |'
	done
	echo end
} 2>/dev/null`

func parseCheckout(listed tree) checkout {
	versions := map[string]version{"files": {}}
	for name, n := range listed {
		of, path, _ := strings.Cut(name, "/")
		if versions[of] == nil {
			versions[of] = version{}
		}
		if path != "" {
			versions[of][path] = n.lines()
		}
	}
	c := checkout{files: versions["files"], head: versions["HEAD"], commit: listed["commit/id"].content}
	for _, name := range []string{"files", "HEAD", "commit"} {
		delete(versions, name)
	}
	c.stashes = versions
	return c
}

func (c checkout) isUncommitted(l line) bool { return c.files.has(l) != c.head.has(l) }

// describe returns each version of the file at a path.
func (c checkout) describe(path string) string {
	versions := fmt.Sprint("file ", c.files[path], ", HEAD ", c.head[path])
	for commit, stash := range c.stashes {
		versions += fmt.Sprintf(", stash %.4s %s", commit, stash[path])
	}
	return versions
}
