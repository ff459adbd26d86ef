//go:build linux

package gitstate

import (
	"context"
	"os"
	"time"

	"github.com/ws/ws/overlay"
)

// Refreshed returns a copy of an index file of the repository in which the entries
// describe the working files, as after git status. Until then git takes the files for
// edited, and commands such as git merge --abort refuse to run.
//
// Git compares each file through its filters, which are programs. Unless the
// configuration is trusted, it runs without any, and filtered files stay as they were.
func (r Repo) Refreshed(ctx context.Context, index overlay.Version, trusted bool) (overlay.Version, error) {
	data, err := index.Read()
	if err != nil {
		return index, err
	}
	parsed, err := r.ParseIndex(data)
	if err != nil {
		return index, err
	}
	scratch, err := newScratch(parsed.hashSize)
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
	env := []string{"GIT_INDEX_FILE=" + file}
	if !trusted {
		env = append(env, "GIT_DIR="+scratch, "GIT_WORK_TREE="+r.Top, "GIT_OBJECT_DIRECTORY="+r.Common+"/objects",
			"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	}
	_, err = r.Git(env...).Run(ctx, nil, "-c", "core.hooksPath="+os.DevNull, "-c", "core.splitIndex=false",
		"update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
	if err != nil {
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
