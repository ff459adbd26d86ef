package gitrepo

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// Differences are the paths at which a real working tree differs from a commit.
type Differences struct {
	Tracked      []string // by the commit, or by the index
	Untracked    []string
	Ignored      []string // a directory stands for all that is in it
	Repositories []string // that are in the working tree, and are no submodules
}

// Differences compares the working files with a commit, which is "" before the first commit. names limits the
// comparison, and nil means all files. The result may have a path that differs only in the index. Unlike git diff,
// Differences takes no lock.
func (r Repo) Differences(ctx context.Context, commit string, names []string) (d Differences, err error) {
	if commit == "" {
		commit, err = r.EmptyTree(ctx)
	}
	if err != nil {
		return d, err
	}
	list := func(args ...string) ([]string, error) {
		common := []string{"-z", "--no-renames", "--ignore-submodules"}
		args = slices.Concat(args[:1], common, args[1:], []string{"--"}, names)
		return r.Git("GIT_LITERAL_PATHSPECS=1").List(ctx, args...)
	}
	lines, statusErr := list("status", "--porcelain", "-uall", "--ignored=matching")
	// This comes second, so that it includes whatever the user commits between the two commands.
	staged, stagedErr := list("diff-index", "--cached", "--name-only", commit)
	for _, name := range staged {
		d.Tracked = append(d.Tracked, r.Top+"/"+name)
	}
	for _, line := range lines {
		code, name := line[:2], line[3:]
		name, isDir := strings.CutSuffix(name, "/")
		switch {
		case code == "!!":
			d.Ignored = append(d.Ignored, r.Top+"/"+name)
		case code == "??" && isDir:
			d.Repositories = append(d.Repositories, r.Top+"/"+name)
		case code == "??":
			d.Untracked = append(d.Untracked, r.Top+"/"+name)
		default:
			d.Tracked = append(d.Tracked, r.Top+"/"+name)
		}
	}
	return d, cmp.Or(statusErr, stagedErr)
}
