package gitrepo

import (
	"cmp"
	"context"
	"slices"
)

// DirectoryRenames says what a merge does with a new file in a directory that the other side has renamed.
type DirectoryRenames int

const (
	ConflictOnRename DirectoryRenames = iota // git's default
	FollowRename
	IgnoreRename
)

// DirectoryRenames returns the repository's setting merge.directoryRenames.
func (r Repo) DirectoryRenames(ctx context.Context) DirectoryRenames {
	if r.Top == "" {
		return ConflictOnRename
	}
	setting, _ := r.Git().Line(ctx, "config", "--type=bool-or-str", "merge.directoryRenames") // it may not be set
	switch setting {
	case "true":
		return FollowRename
	case "false":
		return IgnoreRename
	}
	return ConflictOnRename
}

// Newcomers returns the paths to which the user may have renamed a file: the working tree's files that a commit does
// not have, or that the last move of HEAD has brought. Ignored files are left out.
func (r Repo) Newcomers(ctx context.Context, commit string) (paths []string) {
	// A rename that these miss stays a conflict.
	untracked, _ := r.Git().List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	added, _ := r.diffStaged(ctx, commit, "--name-only", "--no-renames", "--diff-filter=A")
	switchedTo, _ := r.diffStaged(ctx, "HEAD@{1}", "--name-only", "--no-renames", "--diff-filter=A")
	names := slices.Concat(untracked, added, switchedTo)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		paths = append(paths, r.Top+"/"+name)
	}
	return paths
}

// RenamedSince returns the renames between a commit and the index, as a map from old path to new path.
func (r Repo) RenamedSince(ctx context.Context, commit string) map[string]string {
	renames := map[string]string{}
	if r.Top == "" {
		return renames
	}
	listed, _ := r.diffStaged(ctx, commit, "--name-status", "--find-renames", "--diff-filter=R") // as for Newcomers
	for fields := range slices.Chunk(listed, 3) {
		if len(fields) == 3 {
			renames[r.Top+"/"+fields[1]] = r.Top + "/" + fields[2]
		}
	}
	return renames
}

func (r Repo) diffStaged(ctx context.Context, commit string, options ...string) ([]string, error) {
	return r.Git().
		List(ctx, slices.Concat([]string{"diff-index", "--cached", "-z"}, options,
			[]string{cmp.Or(commit, "HEAD"), "--"})...)
}
