package policy

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Globs are patterns as in a .gitignore: one without a slash matches at any
// depth, one that matches a directory matches all in it, ! takes a match back,
// and the last to match decides.
type Globs []string

// Match tests a path relative to the project.
func (globs Globs) Match(path string) (matched bool) {
	for _, glob := range globs {
		glob, negated := strings.CutPrefix(glob, "!")
		glob, dirOnly := strings.CutSuffix(glob, "/")
		if !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
		matchesItself := !dirOnly && doublestar.MatchUnvalidated(glob, path)
		if matchesItself || doublestar.MatchUnvalidated(glob+"/**/*", path) {
			matched = !negated
		}
	}
	return matched
}

// validGlob reports whether a pattern is well formed.
func validGlob(glob string) bool { return glob != "" && doublestar.ValidatePattern(glob) }
