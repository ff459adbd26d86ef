// Package pathspec reads exclusions in a list of paths, written as git writes them: ":!PATH", ":^PATH" or
// ":(exclude)PATH".
package pathspec

import (
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
)

const longPrefix = ":(exclude)"

// Excluding returns the argument that excludes a path or pattern. It uses the long form, which is safe whatever
// character the path starts with.
func Excluding(path string) string { return longPrefix + path }

// Cut returns the path in an argument that the user typed, and whether the argument excludes that path.
func Cut(typed string) (path string, excluded bool) {
	switch {
	case strings.HasPrefix(typed, longPrefix):
		return typed[len(longPrefix):], true
	case strings.HasPrefix(typed, ":!"), strings.HasPrefix(typed, ":^"):
		return strings.TrimPrefix(typed[len(":!"):], ":"), true // git lets a second colon end the prefix
	}
	return typed, false
}

// Split sorts the arguments that the user typed into the paths to include and the paths to exclude. It refuses an
// exclusion that has no path, or that is combined with git's other pathspec magic.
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

// hasOtherMagic recognises arguments such as :(exclude,icase)PATH, which must not be mistaken for file names.
func hasOtherMagic(word string) bool {
	magic, _, closed := strings.Cut(word, ")")
	return closed && strings.HasPrefix(magic, ":(") && strings.Contains(magic, "exclude")
}
