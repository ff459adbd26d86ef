package mcp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxAlternatives limits what the braces of one path may stand for.
const maxAlternatives = 256

// expandBraces returns what a shell makes of a pattern such as *.{md,sh}. Git's patterns have no braces.
func expandBraces(pattern string) ([]string, error) {
	var expanded []string
	for waiting := []string{pattern}; len(waiting) > 0; waiting = waiting[1:] {
		alternatives := expandOneBrace(waiting[0])
		if alternatives == nil {
			expanded = append(expanded, waiting[0])
		}
		waiting = append(waiting, alternatives...)
		if len(expanded)+len(waiting)-1 > maxAlternatives {
			return nil, advice(fmt.Sprintf("the braces stand for more than %d patterns; use *", maxAlternatives))
		}
	}
	slices.Sort(expanded)
	return slices.Compact(expanded), nil
}

// expandOneBrace expands the first pair of braces that closes and has a comma. It returns nil if there is none.
func expandOneBrace(pattern string) (alternatives []string) {
	var open [][]int // for each open brace, its index and those of its commas
	for i := 0; i < len(pattern); i++ {
		last := len(open) - 1
		switch b := pattern[i]; {
		case b == '\\':
			i++
		case b == '{':
			open = append(open, []int{i})
		case b == ',' && last >= 0:
			open[last] = append(open[last], i)
		case b == '}' && last >= 0 && len(open[last]) == 1:
			open = open[:last]
		case b == '}' && last >= 0:
			cuts := append(open[last], i)
			for n := range len(cuts) - 1 {
				alternatives = append(alternatives, pattern[:cuts[0]]+pattern[cuts[n]+1:cuts[n+1]]+pattern[i+1:])
			}
			return alternatives
		}
	}
	return nil
}

// pathspec is one of git's patterns for paths.
type pathspec struct {
	given string // the client's path or pattern that this comes from
	spec  string
	start string // the file or directory that spec names before any wildcard; "." if there is none
}

// pathspecsOf returns the pathspecs that together select what a path or pattern does. With isGlob, a * never matches a
// slash.
func pathspecsOf(given string, isGlob bool) (specs []pathspec, _ error) {
	patterns, err := expandBraces(given)
	if len(patterns) > 1 {
		patterns = append(patterns, given) // a file's name may have braces
	}
	for _, pattern := range patterns {
		if strings.Contains(pattern, "[") && !strings.Contains(pattern, `\`) && strings.ContainsAny(pattern, "*?") {
			patterns = append(patterns, strings.ReplaceAll(pattern, "[", `\[`)) // or brackets, as in app/[id]/*.tsx
		}
	}
	for _, pattern := range patterns {
		if pattern == "" {
			continue
		}
		if !isGlob && pattern[0] == ':' { // it has git's own magic
			specs = append(specs, pathspec{given, pattern, "."})
			continue
		}
		if !isGlob {
			specs = append(specs, pathspec{given, pattern, startOf(pattern)})
		}
		if isGlob || strings.Contains(pattern, "**/") { // without this magic, **/ needs at least one directory
			specs = append(specs, pathspec{given, ":(glob)" + pattern, startOf(pattern)})
		}
	}
	return specs, err
}

func startOf(pattern string) string {
	if wildcard := strings.IndexAny(pattern, `*?[\`); wildcard >= 0 {
		pattern = pattern[:strings.LastIndexByte(pattern[:wildcard], '/')+1]
	}
	return cmp.Or(strings.TrimRight(pattern, "/"), ".")
}

func (p pathspec) isExclusion() bool {
	magic, _, _ := strings.Cut(p.spec, ")")
	isLong := strings.HasPrefix(magic, ":(") && strings.Contains(magic, "exclude")
	return isLong || strings.HasPrefix(p.spec, ":!") || strings.HasPrefix(p.spec, ":^")
}
