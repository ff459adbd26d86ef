package backend

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// layout works out a view's roots and mounts.
type layout struct {
	request     Request
	copyProject bool
	overlays    bool // overlays can be used for whatever is not copied

	shared, hidden []string
	caches         []string
	roots          []store.Root
	mounts         []sandbox.Mount
}

func (l *layout) project() *project.Project { return l.request.Workspace.Project }
func (l *layout) folder() store.Folder      { return l.request.Workspace.Folder() }

func (l *layout) build() (_ Prepared, err error) {
	l.shared, err = l.request.View.Shared()
	if err != nil {
		return Prepared{}, err
	}
	l.caches = cachePaths(l.project().Home, l.project().Root)
	if err := l.addRoots(); err != nil {
		return Prepared{}, err
	}
	for _, path := range l.shared {
		l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.Bind, Path: path, Source: path})
	}
	if err := l.keepPrivateInShared(); err != nil {
		return Prepared{}, err
	}
	slices.SortFunc(l.roots, func(a, b store.Root) int { return fsx.Compare(string(a.Path), string(b.Path)) })
	for _, step := range []func() error{l.showServers, l.prepareOverlays, l.addPlainDirs, l.addImage, l.hide} {
		if err := step(); err != nil {
			return Prepared{}, err
		}
	}
	l.keepImagesHome()
	return Prepared{Mounts: l.mounts, Roots: l.roots, Hidden: l.hidden}, nil
}

func (l *layout) addRoots() error {
	v := l.request.View
	rest := slices.DeleteFunc([]string{v.Home, v.Tmp}, func(dir string) bool { return dir == "" })
	// An overlay with nothing under it is the cheapest way to blank a directory, but it can't have holes.
	empty := v.Blank && l.overlays && !v.HasHoles()
	if v.Blank && !empty {
		l.hidden = v.Hidden(l.shared, rest)
	} else {
		l.hidden = v.Hidden(l.shared, nil)
	}

	for _, dir := range v.Own {
		l.add(dir, store.Root{Copied: l.copyProject})
	}
	for _, dir := range v.Cow {
		isSystem := fsx.WithinAny(dir, []string{"/proc", "/sys", "/dev", l.project().Store.State})
		if isSystem || !l.request.CanMount {
			return fault.New(fault.Usage, "--cow can't be used on %s here", text.Path(dir)).
				Next("name an ordinary directory, on a machine with user namespaces")
		}
		if !fsx.WithinAny(dir, v.Own) {
			l.add(dir, store.Root{Copied: !l.overlays})
		}
	}
	if l.overlays {
		for _, dir := range rest {
			l.add(dir, store.Root{Empty: empty, Scratch: dir != v.Home})
		}
		l.addListed()
		for _, dir := range v.Reviewed {
			l.add(dir, store.Root{})
		}
		l.addLinkedCaches()
	}
	if v.System {
		return l.addSystem()
	}
	return nil
}

// isOnSnapshot reports whether a root is the project, and has a snapshot in the place of the real directory.
func (l *layout) isOnSnapshot(dir string) bool {
	return dir == l.project().Root && ground.Ground{Layers: l.request.Stack}.IsSnapshot()
}

func (l *layout) rootAt(dir string) *store.Root {
	at := slices.IndexFunc(l.roots, func(r store.Root) bool { return string(r.Path) == dir })
	if at < 0 {
		return nil
	}
	return &l.roots[at]
}

// add makes dir a root, unless it is one already or is shared.
func (l *layout) add(dir string, root store.Root) {
	if slices.Contains(l.shared, dir) || l.rootAt(dir) != nil {
		return
	}
	root.Path = text.Raw(dir)
	root.Inode = fsx.Probe(dir).Ino
	root.Upper = text.Raw(l.upperFor(root))
	mount := sandbox.Mount{
		Kind:     sandbox.Overlay,
		Path:     dir,
		Source:   l.folder().Path(string(root.Upper)),
		Optional: root.Scratch,
	}
	switch {
	case root.Copied:
		mount.Kind = sandbox.Bind
	case root.Empty, l.isOnSnapshot(dir), l.isListed(dir):
		mount.Real = sandbox.Empty
	case fsx.HoldsAny(dir, l.request.MountPoints):
		mount.Real = sandbox.Mirror
	}
	l.roots = append(l.roots, root)
	l.mounts = append(l.mounts, mount)
	if mount.Real == sandbox.Mirror {
		l.split(root)
	}
}

// upperFor names the directory that takes a root's writes. For an overlay the name is the same in every run, so that
// the caches in it last.
func (l *layout) upperFor(root store.Root) string {
	dir := string(root.Path)
	name := store.UpperName(dir, root.Empty || l.isListed(dir)) // what other profiles have copied up must not show
	switch {
	case root.Copied:
		return store.OneRun.Named(name[:6] + "/" + fsx.Base(dir))
	case root.Scratch && !fsx.WithinAny(dir, l.caches):
		return store.Tmp.Named(name)
	}
	return store.Keep.Named(name)
}

// These bound the number of overlays that split may make. The second is for --cow /.
const (
	maxSplit       = 64
	maxSystemSplit = 400
)

// split gives a root's children overlays of their own. The kernel won't take a directory with mounts in it as a layer.
func (l *layout) split(parent store.Root) {
	p := l.project()
	children, _ := fsx.List(string(parent.Path)) // what we can't list, the task goes without
	for _, child := range children {
		path := fsx.Extend(string(parent.Path), "/"+child.Name)
		isDealtWith := slices.Contains(l.hidden, path) || slices.Contains(fresh, path)
		if isDealtWith || child.IsLink() || child.Type() == unix.S_IFSOCK {
			continue
		}
		isMounted := slices.Contains(l.request.MountPoints, path) && !l.isSystemDisk(path)
		canOverlay := child.IsDir() && !isMounted && !Foreign(child.Stat)
		if canOverlay && (len(l.roots) <= maxSplit || l.request.View.System && len(l.roots) <= maxSystemSplit) {
			cache := slices.Contains(l.caches, path)
			l.add(path, store.Root{Scratch: (parent.Scratch || cache) && path != p.Home})
			continue
		}
		mirrored := !child.IsDir() && child.Size <= sandbox.MirrorLimit
		if !mirrored && path != p.Root && path != p.Home && l.rootAt(path) == nil {
			l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: path, Optional: true})
		}
	}
}

// isListed reports whether a directory is a home of which the task is to see only some entries.
func (l *layout) isListed(dir string) bool {
	return l.request.View.Listed && dir == l.request.View.Home
}

// addListed brings the entries that the task is to see into an otherwise empty home, so that no other entry can appear
// there later. A directory gets an overlay of its own, and a link or a small file is copied.
func (l *layout) addListed() {
	v := l.request.View
	home := slices.IndexFunc(l.mounts, func(m sandbox.Mount) bool { return l.isListed(m.Path) })
	if home < 0 {
		return
	}
	for _, path := range v.InHome() {
		st := fsx.Probe(path)
		switch {
		case fsx.WithinAny(path, slices.Concat(l.hidden, l.shared, v.Own, v.Cow)) || st.Type() == unix.S_IFSOCK:
		case st.IsDir() && !Foreign(st):
			l.add(path, store.Root{Scratch: fsx.WithinAny(path, l.caches)})
		case st.IsLink() || st.IsRegular() && st.Size <= sandbox.MirrorLimit:
			l.mounts[home].Copies = append(l.mounts[home].Copies, path)
		default:
			l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: path, Optional: true})
		}
	}
}

// scanner returns a scanner for the view as far as it has been laid out.
func (l *layout) scanner() *overlay.Scanner {
	run := &store.Run{Roots: l.roots, Hidden: text.Convert[text.Raw](l.hidden)}
	return newScanner(l.request.Workspace, l.request.Stack, run, l.caches)
}

// prepareOverlays makes the directories of each overlay, and gives it its layers.
func (l *layout) prepareOverlays() error {
	s := l.project().Store
	scanner := l.scanner()
	for i := range l.mounts {
		m := &l.mounts[i]
		if m.Kind != sandbox.Overlay {
			continue
		}
		m.Work = l.folder().Path(store.OneRun.Named(strconv.Itoa(i)))
		if err := errors.Join(fsx.MkdirAll(fsx.Disk, m.Source), fsx.MkdirAll(fsx.Disk, m.Work)); err != nil {
			return err
		}
		mode := cmp.Or(fsx.Probe(m.Path).Mode, fsx.Dir|0o700) // see Mount.Optional
		if !slices.Contains(scanner.Scratch, m.Path) {
			m.Lowers = s.Layers.Lowers(l.request.Stack, m.Path)
			mode = scanner.RootMode(m.Path)
		}
		private := PrivateLayer(l.folder(), l.request.Agent.Name) + m.Path
		if l.request.Agent.Name != "" && fsx.Probe(private).IsDir() {
			m.Lowers = slices.Insert(m.Lowers, 0, private)
		}
		m.Restack = len(m.Lowers) > 0 && fsx.Within(s.State, m.Path)
		if l.isOnSnapshot(m.Path) {
			m.Lowers = append(m.Lowers, l.request.Mirror)
		}
		l.rootAt(m.Path).Mode = mode
		// The top directory of an overlay takes its mode and owner from the upper directory.
		like := m.Path
		if scanner.Owners && len(m.Lowers) > 0 {
			like = m.Lowers[0]
		}
		if err := overlay.Resemble(m.Source, like, mode); err != nil {
			return err
		}
		if slices.Contains(l.request.View.Own, m.Path) {
			handDownACL(m.Path, m.Source)
		}
	}
	return nil
}

// These are the paths of PlainDirs in a sandbox that has mounts.
const (
	mountedTmp   = "/run/ws/tmp"
	mountedCache = "/run/ws/cache"
)

// PlainDirs returns the directories for the temporary files and the caches of a task that has no writable home.
// canMount says whether the task's runtime has mounts.
func PlainDirs(folder store.Folder, canMount bool) (tmp, cache string) {
	if canMount {
		return mountedTmp, mountedCache
	}
	return folder.Path(store.Tmp.Named("plain")), folder.Path(store.Keep.Named("plain"))
}

func (l *layout) addPlainDirs() error {
	if l.overlays {
		return nil
	}
	for _, dir := range l.request.View.Reviewed { // without an overlay, no change there could be reviewed
		if l.request.CanMount {
			l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: dir})
		}
	}
	tmp, cache := PlainDirs(l.folder(), false)
	l.mounts = append(l.mounts,
		sandbox.Mount{Kind: sandbox.Bind, Path: mountedTmp, Source: tmp},
		sandbox.Mount{Kind: sandbox.Bind, Path: mountedCache, Source: cache},
	)
	// A mount on /tmp would hide the project, home or a shared path, if one of them is there.
	needed := slices.Concat(l.shared, l.request.View.Own, []string{l.project().Home})
	inTmp := slices.ContainsFunc(needed, func(path string) bool { return fsx.Within(path, "/tmp") })
	if !inTmp || !l.request.CanMount {
		l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.Bind, Path: "/tmp", Source: tmp})
	}
	return errors.Join(fsx.MkdirAll(fsx.Disk, tmp), fsx.MkdirAll(fsx.Disk, cache))
}
