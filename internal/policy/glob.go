package policy

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Globs are patterns as in a .gitignore. A pattern without a slash matches at any depth, a pattern that matches a
// directory matches everything in it, a leading ! takes a match back, and the last pattern to match decides.
type Globs []string

// Match reports whether the patterns match a path that is relative to the project.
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
