package backend

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/sqlite"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// An agent's private files do not count as changes, and only the same agent is to see them again. So when a run ends,
// they move from the upper directory to a private layer, which the agent's next run has on top.

// PrivateLayer returns the top directory of an agent's private layer. The directory need not exist.
func PrivateLayer(folder store.Folder, agent string) string {
	return folder.Path(store.Agents.Named(agent))
}

// RenewPrivate readies an agent's private layer for a run. A private file is dropped if the agent has since changed the
// real file outside the sandbox. The parent directories of private files get the modes of the real directories.
func RenewPrivate(folder store.Folder, agent store.AgentFiles) error {
	top := PrivateLayer(folder, agent.Name)
	if !fsx.Probe(top).Exists() {
		return nil
	}
	private := text.Convert[string](agent.Private)
	var failure error
	err := fsx.Walk(top, func(at string, st fsx.Stat) bool {
		path := at[len(top):]
		real := fsx.Probe(path)
		switch {
		case st.IsDir() && fsx.HoldsAny(path, private):
			if real.IsDir() {
				failure = errors.Join(failure, fsx.Disk.Chmod(at, real.Mode|0o700))
			}
			return true
		case !fsx.MatchesAny(path, private), !st.IsDir() && isOutdated(path, at):
			failure = errors.Join(failure, fsx.RemoveAll(fsx.Disk, at))
		}
		return false
	})
	return errors.Join(err, failure)
}

// isOutdated reports whether the real file is newer than a private one. The files of a database go together.
func isOutdated(path, private string) bool {
	var real, own int64
	for _, suffix := range sqlite.Suffixes {
		real = max(real, fsx.Probe(databaseOf(path)+suffix).Mtime)
		own = max(own, fsx.Probe(databaseOf(private)+suffix).Mtime)
	}
	return real > own
}

func databaseOf(path string) string {
	for _, suffix := range sqlite.Suffixes {
		path = strings.TrimSuffix(path, suffix)
	}
	return path
}

// keepPrivateInShared mounts a directory of the workspace's own over each private directory that lies inside a shared
// one.
func (l *layout) keepPrivateInShared() error {
	for _, path := range text.Convert[string](l.request.Agent.Private) {
		if !slices.ContainsFunc(l.shared, func(dir string) bool { return fsx.Beneath(path, dir) }) {
			continue
		}
		own := PrivateLayer(l.folder(), l.request.Agent.Name+"."+store.UpperName(path, false))
		if err := errors.Join(fsx.MkdirAll(fsx.Disk, own), fsx.MkdirAll(fsx.Disk, path)); err != nil {
			return err
		}
		l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.Bind, Path: path, Source: own})
	}
	return nil
}

// putAgentFilesAway hands back the logins of a run that has ended, and moves the agent's private files to their layer.
// It can be repeated.
func (a *Active) putAgentFilesAway() error {
	agent := a.run.Agent
	if agent.Name == "" {
		return nil
	}
	for _, login := range text.Convert[string](agent.Logins) {
		if err := a.HandBack(login); err != nil {
			a.workspace.Project.Notify(err.Error())
		}
	}
	for _, root := range a.scanner.Roots {
		if root.Copied || !fsx.HoldsAny(root.Path, a.scanner.Private) {
			continue
		}
		if err := a.putAway(root.Upper, root.Path); err != nil {
			return err
		}
	}
	a.handBackLogs()
	return nil
}

// handBackLogs moves the logs of the agent's new conversations about the project to their real place. It never replaces
// a real file.
func (a *Active) handBackLogs() {
	var err error
	top := PrivateLayer(a.workspace.Folder(), a.run.Agent.Name)
	for _, dir := range text.Convert[string](a.run.Agent.Logs) {
		if project.Resolve(top+dir) != project.Resolve(top)+dir {
			continue // the task has put a link on the way
		}
		for _, own := range agent.LogsAbout(top+dir, a.workspace.Project.Root) {
			real := own[len(top):]
			fresh := real + ".ws"
			failure := errors.Join(fsx.MkdirAll(fsx.Disk, fsx.Parent(real)), fsx.RemoveAll(fsx.Disk, fresh))
			failure = cmp.Or(failure, copyTree(own, fresh), fsx.Sync(fsx.Disk, fresh))
			if failure == nil && !fsx.Probe(real).Exists() {
				failure = cmp.Or(fsx.Disk.Rename(fresh, real, 0), fsx.Disk.Remove(own))
			}
			err = errors.Join(err, failure, fsx.RemoveAll(fsx.Disk, fresh))
		}
	}
	if err != nil {
		a.workspace.Project.Notify("a conversation stays with the workspace: " + err.Error())
	}
}

// putAway moves the private files out of upper, which is the upper directory for the real directory dir.
func (a *Active) putAway(upper, dir string) error {
	children, err := fsx.List(upper)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, child := range children {
		from, path := upper+"/"+child.Name, fsx.Extend(dir, "/"+child.Name)
		switch {
		case slices.Contains(a.run.Agent.Logins, text.Raw(path)):
			err = fsx.RemoveAll(fsx.Disk, from)
		case fsx.MatchesAny(path, a.scanner.Private):
			to := PrivateLayer(a.workspace.Folder(), a.run.Agent.Name) + path
			err = errors.Join(fsx.MkdirAll(fsx.Disk, fsx.Parent(to)), mergeInto(to, from, path))
		case child.IsDir() && fsx.HoldsAny(path, a.scanner.Private):
			err = a.putAway(from, path)
			if !overlay.IsOpaque(from) {
				_ = fsx.Disk.Remove(from) // the directory stays if it holds changes
			}
		}
		if err != nil {
			return err
		}
	}
	return err
}

// mergeInto moves an entry of an upper directory into a lower layer, so that a view shows the same.
func mergeInto(to, from, real string) error {
	st := fsx.Probe(from)
	if st.IsWhiteout() && !fsx.Probe(real).Exists() {
		// With no real file under it, an overlay would list the whiteout.
		return errors.Join(fsx.RemoveAll(fsx.Disk, to), fsx.Disk.Remove(from))
	}
	if st.IsDir() {
		// A directory must be writable to give up entries, or to change parent.
		if err := fsx.Disk.Chmod(from, st.Mode|0o700); err != nil {
			return err
		}
	}
	if !st.IsDir() || !fsx.Probe(to).IsDir() || overlay.IsOpaque(from) {
		return errors.Join(fsx.RemoveAll(fsx.Disk, to), fsx.Disk.Rename(from, to, 0))
	}
	names, err := fsx.Disk.ReadDir(from)
	err = errors.Join(err, fsx.Disk.Chmod(to, st.Mode|0o700))
	for _, name := range names {
		err = errors.Join(err, mergeInto(to+"/"+name, from+"/"+name, real+"/"+name))
	}
	return errors.Join(err, fsx.Disk.Remove(from))
}
