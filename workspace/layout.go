//go:build linux

package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/moby/sys/mountinfo"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// root is a directory that a run can write to.
type root struct {
	Path    text.Raw `json:"path"`
	Upper   text.Raw `json:"upper"` // relative to the workspace's live directory
	Copied  bool     `json:"copied,omitempty"`
	Empty   bool     `json:"empty,omitempty"`
	Scratch bool     `json:"scratch,omitempty"` // nothing in it is a change
	Mode    fsx.Mode `json:"mode,omitempty"`    // of an overlay's top directory, at the start
}

func mountPoints() (points []string) {
	mounts, _ := mountinfo.GetMounts(nil) // without the list, a mount that can't work fails by itself
	for _, m := range mounts {
		points = append(points, m.Mountpoint)
	}
	return points
}

// projectRoots are the project and, if they lie outside it, its git directories.
func (p *Project) projectRoots() []string {
	roots, repo := []string{p.root}, p.repo()
	for _, dir := range []string{repo.Common, repo.Dir} {
		if dir != "" && !fsx.WithinAny(dir, roots) {
			roots = append(roots, dir)
		}
	}
	return roots
}

// foreign reports whether a file's owner or group has no name in the sandbox,
// so that an overlay can't copy it up.
func foreign(st fsx.Stat) bool {
	return os.Geteuid() != 0 && (int(st.UID) != os.Geteuid() || int(st.GID) != os.Getegid())
}

// firstMode returns the best mode worth trying, and why it is not the best of all.
func (t *task) firstMode(mounts []string) (mode, string) {
	p := t.project
	var fs unix.Statfs_t
	_ = unix.Statfs(p.store.Dir, &fs)
	if name := map[int64]string{unix.OVERLAYFS_SUPER_MAGIC: "overlayfs", unix.NFS_SUPER_MAGIC: "NFS", unix.FUSE_SUPER_MAGIC: "FUSE",
		unix.V9FS_MAGIC: "9p"}[int64(fs.Type)]; name != "" {
		return noOverlays, "the state directory is on " + name
	}
	if fs.Type == unix.TMPFS_MAGIC && unix.Setxattr(p.store.Dir, "user.ws", nil, 0) != nil {
		return noOverlays, "the state directory is on a tmpfs without user attributes"
	}
	if t.policy.Backend == "copy" {
		return copied, ""
	}
	for _, dir := range p.projectRoots() {
		if fsx.HoldsAny(dir, mounts) && dir != p.home {
			return copied, text.Path(dir) + " has another filesystem mounted inside it"
		} else if foreign(fsx.Probe(dir)) && dir != "/tmp" {
			return copied, text.Path(dir) + " belongs to another user or to a second group"
		}
	}
	return overlaid, ""
}

// layout works out one attempt's mounts and roots.
type layout struct {
	*task
	mode           mode
	points         []string // the host's mount points
	hidden, shared []string
	roots          []root
	mounts         []sandbox.Mount
}

// layOut fills in the run's roots, prepares their directories, and returns the sandbox to build.
func (t *task) layOut(m mode, points []string) (spec sandbox.Spec, err error) {
	p, r := t.project, t.head.Run
	l := &layout{task: t, mode: m, points: points}
	if l.shared, err = t.shares(); err != nil {
		return spec, err
	}
	own := p.projectRoots()
	shown := slices.Concat(l.shared, own, text.Convert[string](t.head.Cow))
	for _, path := range t.policy.Show {
		shown = append(shown, resolve(path))
	}
	l.hidden = t.hiddenPaths()
	if err := fsx.Disk.Make(t.live()+"/run", fsx.Dir, "", 0); err != nil {
		return spec, err
	}
	for _, dir := range own {
		l.add(dir, root{Copied: m != overlaid})
	}
	for _, dir := range text.Convert[string](t.head.Cow) {
		if dir == "/" || fsx.WithinAny(dir, []string{"/proc", "/sys", "/dev", p.state}) || m == noNamespaces {
			return spec, fault.New(fault.Usage, "--cow can't be used on %s here", text.Path(dir)).Next("name an ordinary directory, on a machine with user namespaces")
		} else if !fsx.WithinAny(dir, own) {
			l.add(dir, root{Copied: m == noOverlays})
		}
	}
	for _, dir := range []string{p.home, resolve("/tmp")} {
		if dir == "" || !fsx.Probe(dir).IsDir() {
			continue
		}
		empty := t.policy.Profile == policy.Untrusted
		if empty && (m >= noOverlays || len(t.policy.Show) > 0) {
			l.hidden, empty = append(l.hidden, dir), false
		}
		if m < noOverlays {
			l.add(dir, root{Empty: empty, Scratch: dir != p.home})
		}
	}
	l.hidden = append(policy.Except(l.hidden, shown), p.state)
	for _, path := range l.shared {
		l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.Bind, Path: path, Source: path})
	}
	slices.SortFunc(l.roots, func(a, b root) int { return fsx.Compare(string(a.Path), string(b.Path)) })
	r.Roots, r.Hidden = l.roots, text.Convert[text.Raw](l.hidden)
	if err := errors.Join(l.prepare(), l.scratchWithoutOverlays()); err != nil {
		return spec, err
	}
	if err := l.hide(); err != nil {
		return spec, err
	}
	spec = sandbox.Spec{
		Mounts: l.mounts, Strict: t.policy.Strict(), Offline: t.policy.Net == policy.NetNone, Forward: r.Forward, Terminal: sandbox.TerminalOf(t.streams.Files),
		Limits: sandbox.Limits{Memory: t.policy.Memory, Disk: t.policy.Disk, Tasks: t.policy.Pids, CPUs: t.policy.CPUs}, Meter: []string{t.live()},
	}
	return spec, nil
}

// maxSplit bounds the overlays that one directory with mounts in it may turn into.
const maxSplit = 64

// add makes dir a root, unless it is one already or is shared.
func (l *layout) add(dir string, r root) {
	if slices.Contains(l.shared, dir) || slices.ContainsFunc(l.roots, func(r root) bool { return string(r.Path) == dir }) {
		return
	}
	sum := sha256.Sum256([]byte(dir + strconv.FormatBool(r.Empty)))
	r.Path, r.Upper = text.Raw(dir), text.Raw(fmt.Sprintf("keep/%x", sum[:6]))
	mount := sandbox.Mount{Kind: sandbox.Overlay, Path: dir}
	switch {
	case r.Copied:
		r.Upper, mount.Kind = text.Raw(fmt.Sprintf("run/%x/%s", sum[:3], fsx.Base(dir))), sandbox.Bind
	case r.Scratch && !fsx.WithinAny(dir, policy.Caches(l.project.home)):
		r.Upper = "tmp" + r.Upper[len("keep"):]
	}
	split := !r.Copied && !r.Empty && fsx.HoldsAny(dir, l.points)
	if mount.Source = l.live() + "/" + string(r.Upper); r.Empty {
		mount.Real = sandbox.Empty
	} else if split {
		mount.Real = sandbox.Mirror
	}
	l.roots, l.mounts = append(l.roots, r), append(l.mounts, mount)
	if !split {
		return
	}
	// The kernel won't take this directory as a layer, so its children get overlays of their own.
	children, _ := fsx.List(dir)
	for _, child := range children {
		switch path := dir + "/" + child.Name; {
		case slices.Contains(l.hidden, path) || path == l.project.state || child.IsLink() || child.Type() == unix.S_IFSOCK:
		case slices.Contains(l.points, path) || foreign(child.Stat) || len(l.roots) > maxSplit || !child.IsDir():
			if path != l.project.root && path != l.project.home && (child.IsDir() || child.Size > sandbox.MirrorLimit) {
				l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: path})
			}
		default:
			cache := slices.Contains(policy.Caches(l.project.home), path)
			l.add(path, root{Scratch: (r.Scratch || cache) && path != l.project.home})
		}
	}
}

// prepare makes the directories of each root, and gives overlays their layers.
func (l *layout) prepare() error {
	p, scanner := l.project, l.scanner(l.head)
	for i := range l.mounts {
		m := &l.mounts[i]
		if m.Kind != sandbox.Overlay {
			continue
		}
		m.Work = fmt.Sprintf("%s/run/%d", l.live(), i)
		if err := errors.Join(fsx.MkdirAll(fsx.Disk, m.Source), fsx.MkdirAll(fsx.Disk, m.Work)); err != nil {
			return err
		}
		mode := fsx.Probe(m.Path).Mode
		if !slices.Contains(scanner.Scratch, m.Path) {
			m.Lowers, mode = p.store.Lowers(l.head.Stack, m.Path), scanner.RootMode(m.Path)
		}
		for at, r := range l.roots {
			if string(r.Path) == m.Path {
				l.roots[at].Mode = mode
			}
		}
		m.Restack = len(m.Lowers) > 0 && fsx.Within(p.state, m.Path)
		// The overlay's root takes its looks from the upper directory.
		if err := overlay.Resemble(m.Source, m.Path, mode); err != nil {
			return err
		}
	}
	return nil
}

// scratchWithoutOverlays gives the task a /tmp and a cache where it gets no overlays for them.
func (l *layout) scratchWithoutOverlays() error {
	if l.mode < noOverlays {
		return nil
	}
	for target, dir := range map[string]string{"/tmp": l.live() + "/tmp/plain", plainCache: l.live() + "/keep/plain"} {
		if err := fsx.MkdirAll(fsx.Disk, dir); err != nil {
			return err
		}
		if l.mode == noOverlays && slices.ContainsFunc(slices.Concat(l.shared, l.project.projectRoots(), []string{l.project.home + "/."}),
			func(path string) bool { return fsx.Within(path, target) }) {
			target = plainTmp // covering /tmp would take away what is in it
		}
		l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.Bind, Path: target, Source: dir})
		if target == "/tmp" {
			l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.Bind, Path: plainTmp, Source: dir})
		}
	}
	return nil
}

const (
	plainCache = "/run/ws/cache"
	plainTmp   = "/run/ws/tmp"
)

// hide assigns each hidden path, and each mount point, to the mount that it is in.
func (l *layout) hide() error {
	byPath := func(a, b sandbox.Mount) int { return fsx.Compare(a.Path, b.Path) }
	slices.SortStableFunc(l.mounts, byPath)
	around := func(path string) *sandbox.Mount {
		for i := len(l.mounts) - 1; i >= 0; i-- {
			if fsx.Beneath(path, l.mounts[i].Path) {
				return &l.mounts[i]
			}
		}
		return &sandbox.Mount{Kind: sandbox.ReadOnly}
	}
	var covers []string
	for _, path := range l.hidden {
		switch m := around(path); {
		case l.mode == noNamespaces || m.Kind == sandbox.ReadOnly || m.Source == m.Path:
			covers = append(covers, path)
		case m.Kind == sandbox.Overlay:
			m.Hide = append(m.Hide, path)
		}
	}
	for _, m := range l.mounts {
		if outer := around(m.Path); outer.Real != sandbox.Whole {
			outer.Points = append(outer.Points, m.Path)
		}
	}
	// An earlier step that could see a hidden file may have put a copy in a layer.
	store, scanner := l.project.store, l.scanner(l.head)
	if slices.ContainsFunc(l.hidden, func(path string) bool { return store.Touches(l.head.Stack, path) }) ||
		slices.ContainsFunc(l.mounts, func(m sandbox.Mount) bool { return m.Real == sandbox.Empty && len(m.Lowers) > 0 }) {
		entries, err := store.Fold(l.head.Stack)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if m := around(e.Path); e.Flags&(overlay.Hidden|overlay.Virtual) == 0 && !e.After.Mode.IsDir() && scanner.Hides(e.Path) {
				m.HideAll = append(m.HideAll, e.Path)
			}
		}
	}
	if l.mode != noNamespaces {
		covers = append(covers, sandbox.HostSockets(l.mounts)...)
	}
	for _, path := range covers {
		l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.Cover, Path: path})
	}
	slices.SortStableFunc(l.mounts, byPath)
	return nil
}
