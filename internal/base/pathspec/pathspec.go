// Package pathspec reads git's ways of writing an exclusion among paths.
package pathspec

import (
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
)

const longPrefix = ":(exclude)"

// Excluding returns the exclusion of a path or pattern, whatever that starts with.
func Excluding(path string) string { return longPrefix + path }

// Cut returns the path in what was typed, and whether it is to be left out.
func Cut(typed string) (path string, excluded bool) {
	switch {
	case strings.HasPrefix(typed, longPrefix):
		return typed[len(longPrefix):], true
	case strings.HasPrefix(typed, ":!"), strings.HasPrefix(typed, ":^"):
		return strings.TrimPrefix(typed[len(":!"):], ":"), true // git lets a second colon end the prefix
	}
	return typed, false
}

// Split sorts what was typed into the paths that are named and those that are left out.
func Split(typed []string) (named, excluded []string, _ error) {
	for _, word := range typed {
		path, isExclusion := Cut(word)
		switch {
		case isExclusion && path == "":
			return nil, nil, fault.New(fault.Usage, "an exclusion has no path").
				Next("write it as ':!PATH' or --exclude PATH")
		case isExclusion:
			excluded = append(excluded, path)
		case hasOtherMagic(word):
			return nil, nil, fault.New(fault.Usage, "%s: exclude can't be combined with other words", text.Path(word)).
				Next("write it as ':!PATH'; for a file of that name, put ./ before it")
		default:
			named = append(named, path)
		}
	}
	return named, excluded, nil
}

// hasOtherMagic recognises such as git's :(exclude,icase)PATH, which must not pass for a name.
func hasOtherMagic(word string) bool {
	magic, _, closed := strings.Cut(word, ")")
	return closed && strings.HasPrefix(magic, ":(") && strings.Contains(magic, "exclude")
}
