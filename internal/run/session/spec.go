package session

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/hostfiles"
)

// hostFiles returns stand-ins for the system files that need other content in the sandbox in order to mean the same
// there.
func (t *task) hostFiles() (files []sandbox.File) {
	if !control.IsolationOf(t.head.Run).Runtime.Mounts() || t.image != nil || t.view.System {
		return nil
	}
	standIns := append(hostfiles.Accounts(t.project.Env), hostfiles.SSHIncludes(t.project.Home)...)
	for _, s := range standIns {
		files = append(files, sandbox.File{Path: "/run/ws/host" + s.Path, Content: s.Content, Covers: s.Path})
	}
	return files
}

// searched returns the directories of the command's PATH.
func (t *task) searched() (dirs []string) {
	for _, dir := range filepath.SplitList(policy.Get(t.policy.Environ(t.project.Env), "PATH")) {
		dirs = append(dirs, filepath.Clean(dir))
	}
	return dirs
}

// outputsOf returns the paths of the regular files that a command's output goes to.
func outputsOf(streams [3]*os.File) (paths []string) {
	for _, stream := range streams[1:] {
		info, err := stream.Stat()
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		path, err := os.Readlink(fsx.FdPath(int(stream.Fd())))
		if now, _ := os.Stat(path); err == nil && os.SameFile(info, now) {
			paths = append(paths, path)
		}
	}
	return paths
}

// spec returns the description of a new sandbox with the given mounts.
func (t *task) spec(mounts []sandbox.Mount) sandbox.Spec {
	p := t.policy
	return sandbox.Spec{
		Mounts:      mounts,
		Limits:      sandbox.Limits{Memory: p.Memory, Disk: p.Disk, Tasks: p.Pids, CPUs: p.CPUs},
		Meter:       []string{t.workspace.Folder().Dir()},
		Strict:      p.Strict(),
		SwitchUsers: t.image != nil || t.view.System,
		Warm:        t.head.Run.Warm,
		Offline:     p.Net == policy.NetNone,
		Forward:     t.forwarded(),
		Files:       slices.Concat(t.files, t.hostFiles(), t.resolverFiles()),
		Searched:    t.searched(),
		Outputs:     outputsOf(t.streams.Files),
		Kept:        append(t.project.OwnDirs(), t.project.Home, t.project.Store.State),
		Project:     t.project.Root,
		At:          t.at,
	}
}
