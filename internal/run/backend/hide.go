package backend

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/overlay"
)

func (l *layout) sortMounts() {
	slices.SortStableFunc(l.mounts, func(a, b sandbox.Mount) int { return fsx.Compare(a.Path, b.Path) })
}

// around returns the innermost mount that path is beneath. If the view has no such mount, the result stands for the
// host's own, which is read-only.
func (l *layout) around(path string) *sandbox.Mount {
	for i := len(l.mounts) - 1; i >= 0; i-- {
		if fsx.Beneath(path, l.mounts[i].Path) {
			return &l.mounts[i]
		}
	}
	return &sandbox.Mount{Kind: sandbox.ReadOnly}
}

// hide assigns each hidden path, and each mount point, to the mount that it is in.
// A copy needs nothing: hidden files are left out of it.
func (l *layout) hide() error {
	l.sortMounts()
	var covers []sandbox.Mount
	for _, path := range l.hidden {
		m := l.around(path)
		showsRealFiles := !l.request.CanMount || m.Kind == sandbox.ReadOnly || m.Source == m.Path
		if showsRealFiles && fsx.Probe(path).IsLink() {
			continue // a cover would lie on the link's target
		} else if showsRealFiles {
			covers = append(covers, sandbox.Mount{Kind: sandbox.Cover, Path: path, StandIns: l.coverFor(path)})
		} else if m.Kind == sandbox.Overlay && m.Image == "" {
			m.Hide = append(m.Hide, path)
			m.StandIns = append(m.StandIns, l.standInFor(path)...)
		}
	}
	for _, m := range l.mounts {
		outer := l.around(m.Path)
		if outer.Real != sandbox.Whole || outer.Image != "" {
			outer.Points = append(outer.Points, m.Path)
		}
	}
	if at := l.request.Image.At; at != "" {
		outer := l.around(at)
		outer.Points = append(outer.Points, at)
	}
	if len(l.mounts) > 0 && l.mounts[0].Path == "/" {
		l.mounts[0].Points = append(l.mounts[0].Points, fresh...)
	}
	if err := l.hideInLayers(); err != nil {
		return err
	}
	l.coverHome()
	l.mounts = append(l.mounts, covers...)
	l.sortMounts()
	return nil
}

// coverHome limits the task to the shown entries of home where there are no overlays; addListed does that with
// overlays. It mounts an empty cover on home, and the shown entries on the cover, so that a file which the user makes
// later can't appear.
func (l *layout) coverHome() {
	v := l.request.View
	isWhole := fsx.WithinAny(v.Home, slices.Concat(v.Own, v.Cow, l.shared, v.Shown(), l.hidden))
	if l.overlays || !l.request.CanMount || v.Home == "" || isWhole || !v.Listed && !v.Blank {
		return
	}
	shown := v.Shown()
	if v.Listed {
		shown = v.InHome()
	}
	cover := sandbox.Mount{Kind: sandbox.Cover, Path: v.Home}
	for _, path := range shown {
		switch {
		case !fsx.Beneath(path, v.Home) || fsx.WithinAny(path, slices.Concat(l.hidden, l.shared, v.Own, v.Cow)):
		case fsx.Probe(path).IsLink():
			cover.Copies = append(cover.Copies, path)
		default:
			l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: path, Optional: true})
		}
	}
	for _, m := range l.mounts {
		cover.Points = append(cover.Points, m.Path)
	}
	for _, standIn := range v.StandIns {
		cover.Points = append(cover.Points, standIn.Path)
	}
	cover.Points = slices.DeleteFunc(cover.Points, func(path string) bool {
		return !fsx.Beneath(path, v.Home) || !fsx.Probe(path).Exists()
	})
	l.mounts = append(l.mounts, cover)
}

func (l *layout) standInAt(path string) *policy.StandIn {
	all := l.request.View.StandIns
	if at := slices.IndexFunc(all, func(s policy.StandIn) bool { return s.Path == path }); at >= 0 {
		return &all[at]
	}
	return nil
}

func (l *layout) standInFor(path string) []sandbox.File {
	if standIn := l.standInAt(path); standIn != nil {
		return []sandbox.File{{Path: path, Content: standIn.Content}}
	}
	return nil
}

// coverFor is standInFor for a real path that can only be covered by a mount. A file of home that an overlay would
// leave out is covered by an empty file, since programs such as git give up at settings that they can't read.
func (l *layout) coverFor(path string) []sandbox.File {
	v := l.request.View
	isAbsent := (v.Blank || v.Listed) && fsx.Beneath(path, v.Home) && !fsx.WithinAny(path, v.Own)
	if l.standInAt(path) == nil && isAbsent && fsx.Probe(path).IsRegular() {
		return []sandbox.File{{Path: path}}
	}
	return l.standInFor(path)
}

// hideInLayers hides the copies of hidden files that are in the workspace's layers. An earlier step that could see such
// a file may have put it there.
func (l *layout) hideInLayers() error {
	layers := l.project().Store.Layers
	_, stack := l.request.Stack.Parted() // a ground has nothing that is hidden
	for _, path := range l.hidden {
		m := l.around(path)
		isInMirror := l.isOnSnapshot(m.Path) && fsx.Probe(l.request.Mirror+path[len(m.Path):]).Exists()
		if isInMirror && !layers.Touches(stack[len(l.request.Git):], path) {
			m.HideAll = append(m.HideAll, path)
		}
	}
	touched := slices.ContainsFunc(l.hidden, func(path string) bool { return layers.Touches(stack, path) })
	blanked := slices.ContainsFunc(l.mounts, func(m sandbox.Mount) bool {
		return m.Real == sandbox.Empty && len(m.Lowers) > 0 && !l.isOnSnapshot(m.Path) && !l.isListed(m.Path)
	})
	if !touched && !blanked {
		return nil
	}
	entries, err := layers.Files(stack)
	if err != nil {
		return err
	}
	scanner := l.scanner()
	for _, path := range l.hidden {
		// If no task has been in a hidden git directory, even the frozen directories in it must go.
		if layers.Touches(l.request.Git, path) && !layers.Touches(stack[len(l.request.Git):], path) {
			m := l.around(path)
			m.HideAll = append(m.HideAll, path)
		}
	}
	var tasksOwn []string
	for _, e := range entries {
		if e.Flags&overlay.Hidden != 0 {
			tasksOwn = append(tasksOwn, e.Path)
		}
	}
	covered := "\x00"
	for _, e := range entries {
		// A directory must go too, or the task could delete it with the files that it does not see.
		if scanner.Hides(e.Path) && !fsx.Beneath(e.Path, covered) && !l.isNeeded(e, tasksOwn) {
			l.hidePending(e)
			covered = e.Path
		}
	}
	return nil
}

// isNeeded reports whether an entry at a hidden path is a task's own, or leads to something that the task is to see.
func (l *layout) isNeeded(e overlay.Entry, tasksOwn []string) bool {
	isTasksDir := e.After.Mode.IsDir() && !fsx.Probe(e.Path).IsDir()
	private := PrivateLayer(l.folder(), l.request.Agent.Name) + e.Path
	return isTasksDir || e.Flags&overlay.Hidden != 0 || fsx.HoldsAny(e.Path, tasksOwn) ||
		slices.ContainsFunc(l.mounts, func(m sandbox.Mount) bool { return fsx.Within(m.Path, e.Path) }) ||
		l.request.Agent.Name != "" && fsx.Probe(private).Exists()
}

// hidePending hides a layer's version of a hidden path. For a file of settings, the task gets that version without its
// tokens.
func (l *layout) hidePending(e overlay.Entry) {
	m := l.around(e.Path)
	m.HideAll = append(m.HideAll, e.Path)
	standIn := l.standInAt(e.Path)
	if standIn == nil || standIn.Of == nil || !e.After.Mode.IsRegular() {
		return
	}
	if data, err := e.After.Read(); err == nil {
		m.OverAll = append(m.OverAll, sandbox.File{Path: e.Path, Content: standIn.Of(data)})
	}
}
