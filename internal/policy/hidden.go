package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/policy/survey"
)

// under returns the path in dir of each word of list.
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
	"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".netrc", ".pypirc", ".git-credentials",
}

// packageDirs hold no secrets of the project's: keys in installed packages are test data and public certificates.
var packageDirs = []string{"node_modules", "site-packages", ".git"}

// installedDirs hold packages as others have published them.
var installedDirs = []string{"node_modules", "site-packages", "vendor", "Pods", "bower_components"}

// dependencyDirs hold what tools have fetched or built. They are too large to search by content for each run.
var dependencyDirs = append(strings.Fields(`.venv venv .tox __pycache__ target .gradle .terraform .yarn .cache .jj
	.git`), installedDirs...)

// largestSearched is the size of the largest file whose content is searched.
const largestSearched = 1 << 20

// HoldsToken reports whether content has a credential of a known format, on a line that is not marked with
// [secrets.Allow].
func HoldsToken(content string) bool {
	return slices.ContainsFunc(secrets.Find(content), func(m secrets.Match) bool {
		line, _, _ := strings.Cut(content[strings.LastIndexByte(content[:m.Start], '\n')+1:], "\n")
		return !strings.Contains(line, secrets.Allow)
	})
}

func fileHoldsToken(path string) bool {
	if st := fsx.Probe(path); !st.IsRegular() || st.Size > largestSearched {
		return false
	}
	data, err := fsx.ReadFile(fsx.Disk, path)
	return errors.Is(err, fs.ErrPermission) || holdsToken(path, string(data)) // a task could change the mode, and look
}

func holdsToken(path, content string) bool {
	if slices.Contains([]string{".npmrc", ".yarnrc.yml", "pip.conf"}, fsx.Base(path)) {
		return withoutCredentials(content) != content
	}
	return HoldsToken(content)
}

// IsSecretIfUntracked reports whether strict profiles would hide an untracked file, given its path relative to the
// project. read returns the file's content.
func IsSecretIfUntracked(rel string, read func() string) bool {
	if looksSecret(filepath.Base(rel)) {
		return !inAny(rel, packageDirs)
	}
	return isSearched(rel) && holdsToken("/"+rel, read())
}

// isSearched reports whether strict profiles search the content of an untracked file for credentials, given the file's
// path relative to the project.
func isSearched(rel string) bool { return !inAny(fsx.Parent("/"+rel), dependencyDirs) }

// UnsearchedSecrets returns those of some paths in the project that hold a credential which Hidden does not look for,
// since they are among dependencies or a tool's output. files maps each path to the file that has its content. memo is
// as for Hidden.
func UnsearchedSecrets(project, memo string, files map[string]string) (paths []string) {
	pathsOf := map[string][]string{}
	for path, file := range files {
		if rel := path[len(project)+1:]; !isSearched(rel) && !inAny(rel, []string{".git"}) {
			pathsOf[file] = append(pathsOf[file], path)
		}
	}
	search := survey.Search{Root: project, Memo: memo, Key: "built"}
	for _, file := range search.Filter(slices.Sorted(maps.Keys(pathsOf)), fileHoldsToken) {
		paths = append(paths, pathsOf[file]...)
	}
	return paths
}

// IsInstalled reports whether a path, relative to the project, is in a package that others have published.
func IsInstalled(rel string) bool { return inAny(fsx.Parent("/"+rel), installedDirs) }

// IsClone reports whether strict profiles take a directory for the git directory of a clone inside the project, given
// its path relative to the project.
func IsClone(rel string) bool {
	top, isGitDir := strings.CutSuffix(rel, "/.git")
	return isGitDir && !inAny(top, packageDirs)
}

func isHEADOfClone(rel string) bool {
	dir, isHEAD := strings.CutSuffix(rel, "/HEAD")
	return isHEAD && IsClone(dir)
}

// sourceEndings are the extensions of source files.
var sourceEndings = strings.Fields(`.c .cc .cpp .cs .go .h .java .js .jsx .kt .php .py .rb .rs .swift .ts .tsx .vue`)

// sparesSources reports whether source files count as tracked. Without a repository nothing is, and an agent must
// not lose the code that it is to work on.
func (p Policy) sparesSources() bool { return p.Profile == Agent && p.LacksRepo }

// searchesContent reports whether the policy hides an untracked file in the project if its content has a credential.
func (p Policy) searchesContent(rel string) bool {
	isSpared := p.sparesSources() && slices.Contains(sourceEndings, filepath.Ext(rel))
	return p.Strict() && isSearched(rel) && !isSpared
}

// isSecret reports whether a strict policy hides a file in the project.
func (p Policy) isSecret(path, rel string, tracked func(path string) bool) bool {
	if looksSecret(fsx.Base(path)) {
		return !inAny(rel, packageDirs) && !tracked(path)
	}
	return p.searchesContent(rel) && !tracked(path) && fileHoldsToken(path)
}

// appendExisting appends path with its symbolic links resolved, if it exists. Hiding only a link would leave the link's
// target in sight.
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

// Hidden returns the existing paths that the task must not see, apart from those that Stores returns. tracked reports
// whether git tracks a path. memo is a directory in which the search is cached for the next call. Under a strict
// profile, the search also finds the git directories of the clones inside the project.
func (p Policy) Hidden(project, memo string, tracked func(path string) bool) (paths, clones []string) {
	paths = p.HiddenByPath()
	relative := Globs(slices.DeleteFunc(slices.Clone(p.Hide), filepath.IsAbs))
	if len(relative) == 0 && !p.Strict() {
		return paths, nil
	}
	search := survey.Search{
		Root: project,
		Memo: memo,
		Key:  fmt.Sprintf("%q %v %v %q %q 3", relative, p.Strict(), p.sparesSources(), projectSecrets, dependencyDirs),
	}
	search.Judge = func(path string, isDir bool) survey.Verdict {
		rel := path[len(project)+1:]
		mayBeSecret := p.Strict() && !inAny(rel, packageDirs)
		switch {
		case relative.covers(rel, isDir), !isDir && mayBeSecret && looksSecret(fsx.Base(path)):
			return survey.Report
		case !isDir && p.Strict() && isHEADOfClone(rel):
			return survey.Report
		case !isDir && p.searchesContent(rel) && !tracked(path):
			return survey.Report // a file that git stops tracking may go unseen, but git's objects have that too
		case isDir && (mayBeSecret || len(relative) > 0 || p.Strict() && IsClone(rel)):
			return survey.Enter
		}
		return survey.Pass
	}
	// Nothing says what is in a directory that can't be listed, and the task could change its mode and look.
	found, unlisted := search.Run()
	paths = append(paths, unlisted...)
	var searched []string
	for _, path := range found {
		switch {
		case len(relative) > 0 && relative.covers(path[len(project)+1:], fsx.Probe(path).IsDir()):
			paths = append(paths, path)
		case isHEADOfClone(path[len(project)+1:]):
			clones = append(clones, fsx.Parent(path))
		case !looksSecret(fsx.Base(path)):
			searched = append(searched, path)
		case !tracked(path):
			paths = appendExisting(paths, path)
		}
	}
	return append(paths, slices.DeleteFunc(search.Filter(searched, fileHoldsToken), tracked)...), clones
}

// covers reports whether the patterns match a path or, for a directory, everything that could be in it.
func (g Globs) covers(rel string, isDir bool) bool {
	return len(g) > 0 && (g.Match(rel) || isDir && g.Match(rel+"/\x00"))
}

func inAny(rel string, dirs []string) bool {
	return slices.ContainsFunc(strings.Split(rel, "/"), func(name string) bool { return slices.Contains(dirs, name) })
}

// HidesByName reports whether Hidden would return a path in the project. The path need not exist.
func (p Policy) HidesByName(project, path string, isDir bool, tracked func(path string) bool) bool {
	rel := strings.TrimPrefix(fsx.Rest(path, project), "/")
	for _, glob := range p.Hide {
		if filepath.IsAbs(glob) && doublestar.MatchUnvalidated(glob+"/**", path) ||
			!filepath.IsAbs(glob) && (Globs{glob}).covers(rel, isDir) {
			return true
		}
	}
	return !isDir && p.Strict() && p.isSecret(path, rel, tracked)
}

func looksSecret(name string) bool {
	return slices.ContainsFunc(projectSecrets, func(glob string) bool {
		matched, _ := filepath.Match(glob, name)
		return matched
	})
}

// Except returns the hidden paths with the shown paths taken out. A hidden directory that contains a shown path is
// replaced by its other entries. The result is sorted, and no path in it lies beneath another.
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

// Hides reports whether the policy hides one existing path. It serves for files that appeared after Hidden was called.
func (p Policy) Hides(project, path string, tracked func(path string) bool) bool {
	for at := path; at != "/"; at = fsx.Parent(at) {
		if slices.ContainsFunc(p.Hide, func(glob string) bool { return hiddenBy(glob, project, at, at != path) }) {
			return true
		}
	}
	if !p.Strict() || !fsx.Beneath(path, project) || fsx.Probe(path).IsDir() {
		return false
	}
	return p.isSecret(path, path[len(project)+1:], tracked)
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
