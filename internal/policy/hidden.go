//go:build unix

package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/survey"
)

func under(dir, list string) []string {
	paths := strings.Fields(list)
	for i := range paths {
		paths[i] = dir + "/" + paths[i]
	}
	return paths
}

// projectSecrets are the files that strict profiles hide unless git tracks them.
var projectSecrets = Globs{
	".env*", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks",
	"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".netrc", ".pypirc",
}

// packageDirs hold no secrets of the project's: keys in installed packages are test data and public certificates.
var packageDirs = []string{"node_modules", "site-packages", ".git"}

// appendExisting adds what path leads to. Hiding a link would leave its target in sight.
func appendExisting(paths []string, path string) []string {
	if _, err := os.Lstat(path); err != nil {
		return paths
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return append(paths, resolved)
	}
	return paths
}

// HiddenByPath returns the existing paths that the absolute patterns in Hide match.
func (p Policy) HiddenByPath() (paths []string) {
	for _, glob := range p.Hide {
		if !filepath.IsAbs(glob) {
			continue
		}
		matches, _ := doublestar.FilepathGlob(glob) // the pattern was checked
		for _, path := range append(matches, glob) {
			paths = appendExisting(paths, path)
		}
	}
	return paths
}

// Hidden returns the existing paths, other than Stores, that the task must not see.
// tracked says whether git tracks a path, and memo is a file that spares the next call most of the search.
func (p Policy) Hidden(project, memo string, tracked func(path string) bool) (paths []string) {
	paths = p.HiddenByPath()
	relative := Globs(slices.DeleteFunc(slices.Clone(p.Hide), filepath.IsAbs))
	if len(relative) == 0 && !p.Strict() {
		return paths
	}
	search := survey.Search{
		Root: project,
		Memo: memo,
		Key:  fmt.Sprintf("%q %v %q", relative, p.Strict(), projectSecrets),
	}
	search.Judge = func(path string, isDir bool) survey.Verdict {
		rel := path[len(project)+1:]
		mayBeSecret := p.Strict() && !inPackage(rel)
		switch {
		case relative.covers(rel, isDir), !isDir && mayBeSecret && looksSecret(fsx.Base(path)):
			return survey.Report
		case isDir && (mayBeSecret || len(relative) > 0):
			return survey.Enter
		}
		return survey.Pass
	}
	// Nothing says what is in a directory that can't be listed, and the task could change its mode and look.
	found, unlisted := search.Run()
	paths = append(paths, unlisted...)
	for _, path := range found {
		if relative.covers(path[len(project)+1:], fsx.Probe(path).IsDir()) {
			paths = append(paths, path)
		} else if !tracked(path) {
			paths = appendExisting(paths, path)
		}
	}
	return paths
}

// covers reports whether the patterns match a path, or all that may be in it.
func (g Globs) covers(rel string, isDir bool) bool {
	return len(g) > 0 && (g.Match(rel) || isDir && g.Match(rel+"/\x00"))
}

func inPackage(rel string) bool {
	return slices.ContainsFunc(strings.Split(rel, "/"), func(name string) bool {
		return slices.Contains(packageDirs, name)
	})
}

// HidesByName reports whether Hidden would name a path in the project, if that were there.
func (p Policy) HidesByName(project, path string, isDir bool, tracked func(path string) bool) bool {
	rel := strings.TrimPrefix(fsx.Rest(path, project), "/")
	for _, glob := range p.Hide {
		if filepath.IsAbs(glob) && doublestar.MatchUnvalidated(glob+"/**", path) ||
			!filepath.IsAbs(glob) && (Globs{glob}).covers(rel, isDir) {
			return true
		}
	}
	return !isDir && p.Strict() && looksSecret(fsx.Base(path)) && !inPackage(rel) && !tracked(path)
}

func looksSecret(name string) bool {
	return slices.ContainsFunc(projectSecrets, func(glob string) bool {
		matched, _ := filepath.Match(glob, name)
		return matched
	})
}

// Except returns the hidden paths with holes for the shown ones: a directory
// that holds one gives way to its other entries.
func Except(hidden, shown []string) (paths []string) {
	for _, path := range hidden {
		if slices.Contains(shown, path) {
			continue
		}
		if !fsx.HoldsAny(path, shown) {
			paths = append(paths, path)
			continue
		}
		names, _ := fsx.Disk.ReadDir(path)
		for i := range names {
			names[i] = path + "/" + names[i]
		}
		paths = append(paths, Except(names, shown)...)
	}
	slices.SortFunc(paths, fsx.Compare)
	kept := paths[:0]
	for _, path := range paths {
		if len(kept) == 0 || !fsx.Within(path, kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}

// Hides is Hidden for one existing path, whether or not it was there when that was asked.
func (p Policy) Hides(project, path string, tracked func(path string) bool) bool {
	for at := path; at != "/"; at = fsx.Parent(at) {
		if slices.ContainsFunc(p.Hide, func(glob string) bool { return hiddenBy(glob, project, at, at != path) }) {
			return true
		}
	}
	if !p.Strict() || !fsx.Beneath(path, project) || !looksSecret(fsx.Base(path)) || fsx.Probe(path).IsDir() {
		return false
	}
	return !inPackage(path[len(project):]) && !tracked(path)
}

func hiddenBy(glob, project, path string, isDir bool) bool {
	if filepath.IsAbs(glob) {
		matched, _ := doublestar.Match(glob, path) // the pattern was checked
		return matched || glob == path
	}
	if !fsx.Beneath(path, project) {
		return false
	}
	return Globs{glob}.covers(path[len(project)+1:], isDir)
}
