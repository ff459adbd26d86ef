package gitrepo

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/overlay"
)

// Refreshed returns a copy of one of the repository's index files, with stat data that describes the working files, as
// after git status. Without that data git takes the files for edited, and commands such as git merge --abort refuse to
// run.
//
// Git would compare each file through its filters, which may run what a task has just written. So git is given no
// filters, and the entries of files that have a filter stay as they were.
func (r Repo) Refreshed(ctx context.Context, index overlay.Version) (overlay.Version, error) {
	data, err := index.Read()
	if err != nil {
		return index, err
	}
	parsed, err := r.ParseIndex(data)
	if err != nil {
		return index, err
	}
	scratch, err := gitcmd.NewScratch(parsed.HashSize)
	if err != nil {
		return index, err
	}
	defer os.RemoveAll(scratch)
	file := scratch + "/index"
	if err := os.WriteFile(file, data, 0o600); err != nil {
		return index, err
	}
	// Git goes by the index's time to tell which entries it can't rely on.
	if err := os.Chtimes(file, time.Time{}, time.Unix(0, index.Mtime)); err != nil {
		return index, err
	}
	_ = os.Symlink(r.Common+"/info", scratch+"/info") // for its attributes, if it has any
	git := r.Git(
		"GIT_INDEX_FILE="+file,
		"GIT_DIR="+scratch,
		"GIT_WORK_TREE="+r.Top,
		"GIT_OBJECT_DIRECTORY="+r.Common+"/objects",
		"GIT_CONFIG_GLOBAL="+os.DevNull,
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_COUNT=0",
	)
	args := append(r.comparisonSettings(ctx), "update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
	if _, err := git.Run(ctx, nil, args...); err != nil {
		return index, err
	}
	info, err := os.Stat(file)
	if err != nil {
		return index, err
	}
	data, err = os.ReadFile(file)
	fresh := overlay.WithData(index.Mode, data)
	fresh.Mtime = info.ModTime().UnixNano()
	return fresh, err
}

// comparisonSettings returns, as arguments, the settings that say when a file counts as edited.
func (r Repo) comparisonSettings(ctx context.Context) (args []string) {
	const keys = `^(core\.(autocrlf|eol|filemode|symlinks|ignorecase|trustctime|checkstat|` +
		`attributesfile|sparsecheckout(cone)?)|index\.sparse)$`
	settings, _ := r.Git().List(ctx, "config", "-z", "--get-regexp", keys) // without them, fewer files match
	for _, setting := range settings {
		args = append(args, "-c", strings.Replace(setting, "\n", "=", 1))
	}
	return args
}
