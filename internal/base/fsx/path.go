package fsx

import (
	"path/filepath"
	"slices"
	"strings"
)

// Within reports whether path is dir or lies beneath it.
func Within(path, dir string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/' || dir == "/")
}

// Beneath reports whether path lies beneath dir, and is not dir itself.
func Beneath(path, dir string) bool { return len(path) > len(dir) && Within(path, dir) }

// Rest returns the part of path that follows dir: "" for dir itself, and otherwise a string that starts with a slash.
// path must be within dir.
func Rest(path, dir string) string {
	if dir == "/" && path != dir {
		return path
	}
	return path[len(dir):]
}

// Extend joins a directory and a result of Rest into a path.
func Extend(dir, rest string) string {
	if dir == "/" && rest != "" {
		return rest
	}
	return dir + rest
}

// WithinAny reports whether path is within one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// HoldsAny reports whether one of paths lies beneath dir.
func HoldsAny(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return Beneath(path, dir) })
}

// Parent is filepath.Dir for a path that is already clean.
func Parent(path string) string {
	return path[:max(strings.LastIndexByte(path, '/'), 1)]
}

// Base is the last component of a clean path.
func Base(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// Compare orders paths so that each directory is directly followed by everything beneath it.
func Compare(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch x, y := a[i], b[i]; {
		case x == y:
		case x == '/', y != '/' && x < y:
			return -1
		default:
			return 1
		}
	}
	return len(a) - len(b)
}

// MatchesAny reports whether path matches one of the patterns. Only the last component of a pattern is a glob. Its
// directory must be path's directory exactly.
func MatchesAny(path string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if Parent(pattern) != Parent(path) {
			return false
		}
		matched, _ := filepath.Match(Base(pattern), Base(path)) // a bad pattern matches itself
		return matched || pattern == path
	})
}

// Moved returns where a path is once the directory from has moved to to. A path outside from stays as it is.
func Moved(path, from, to string) string {
	if Within(path, from) {
		return to + path[len(from):]
	}
	return path
}
