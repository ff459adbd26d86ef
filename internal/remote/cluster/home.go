package cluster

import (
	"archive/tar"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/remote/kube"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/overlay"
)

// A task in a pod has the image's home, because toolchains such as rustup and pyenv are installed there. The task is
// not the user who owns that home, and /root is closed to others. So a layer gives the task every directory in the
// home. The files are not copied, and keep their owners.

// homeIn returns the directory that is to be the task's home. That is the image's home, or podHome if the image has
// none, or has it in a system directory or in the project, which is at root.
func homeIn(base *image.Held, root string) string {
	if base.Home() == "" {
		return podHome
	}
	home, isPlace := base.Place(base.Home())
	isSystem := slices.Contains([]string{"/", "/usr", "/usr/bin", "/usr/sbin", "/bin", "/sbin", "/etc", "/var"}, home)
	if !isPlace || isSystem || fsx.WithinAny(home, reserved) || fsx.Within(home, root) {
		return podHome
	}
	return home
}

// addHome adds the directories of the image's home, as the task's. It leaves out the project, which is at root.
func (d taskDirs) addHome(base *image.Held, home, root string) error {
	if home == podHome {
		return nil
	}
	if !fsx.Probe(base.Root + home).Exists() {
		d[home] = taskDir{kube.User, 0o755}
		return nil
	}
	return filepath.WalkDir(base.Root+home, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		path := strings.TrimPrefix(file, base.Root)
		if path == root {
			return fs.SkipDir
		}
		d[path] = taskDir{kube.User, fsx.Probe(file).Mode.Perm() | 0o700}
		return nil
	})
}

// putGitSettings gives git the settings in podHome, and keeps those that the image has in its home.
func putGitSettings(archive *tar.Writer, base *image.Held, home string, files []sandbox.File) (err error) {
	if len(files) > 0 && home != podHome {
		global := home + "/.gitconfig"
		content := base.Text(global) + "\n[include]\n\tpath = " + podHome + "/.gitconfig\n"
		files = append(files, sandbox.File{Path: global, Content: content})
	}
	for _, file := range files {
		version := overlay.WithData(0o644, []byte(file.Content))
		err = errors.Join(err, put(archive, file.Path, kube.User, version, strings.NewReader(file.Content)))
	}
	return err
}
