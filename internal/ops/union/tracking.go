//go:build unix

package union

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Git's configuration is guarded, yet git push -u and git switch write there which remote branch a branch tracks. Such
// settings run no program. So they go into the real configuration, as they would from a linked worktree.

// IsGitConfig reports whether a path is that of the project's git configuration.
func (t *Tree) IsGitConfig(path string) bool {
	return t.guard.repo.Top != "" && path == t.guard.repo.Common+"/config"
}

// Track gives the real configuration the tracking settings of another version of it, which is in file. It fails with
// EROFS if that version differs in any other way.
func (t *Tree) Track(file string) error {
	git := t.guard.repo.Git()
	real, realErr := git.List(t.ctx, "config", "-z", "--list", "--file", t.guard.repo.Common+"/config")
	wanted, wantedErr := git.List(t.ctx, "config", "-z", "--list", "--file", file)
	others := func(settings []string) []string { return slices.DeleteFunc(slices.Clone(settings), isTracking) }
	if realErr != nil || wantedErr != nil || !slices.Equal(others(real), others(wanted)) {
		return unix.EROFS
	}
	var edits [][]string
	for _, setting := range real {
		if key, value, _ := strings.Cut(setting, "\n"); !slices.Contains(wanted, setting) {
			edits = append(edits, []string{"--unset-all", "--fixed-value", "--", key, value})
		}
	}
	for _, setting := range wanted {
		if key, value, _ := strings.Cut(setting, "\n"); !slices.Contains(real, setting) {
			edits = append(edits, []string{"--add", "--", key, value})
		}
	}
	for _, edit := range edits {
		if _, err := git.Line(t.ctx, append([]string{"config", "--local"}, edit...)...); err != nil {
			return err
		}
	}
	return nil
}

// isTracking reports whether a setting, as git config -z lists it, says what a branch tracks.
func isTracking(setting string) bool {
	key, _, _ := strings.Cut(setting, "\n")
	return strings.HasPrefix(key, "branch.") && (strings.HasSuffix(key, ".remote") || strings.HasSuffix(key, ".merge"))
}
