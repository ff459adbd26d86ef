package backend

import (
	"errors"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/store"
)

// Image is a root filesystem for a view, in place of the host's. What a task writes to the image does not count as a
// change.
type Image struct {
	Root  string         // the unpacked image
	Upper string         // the directory that takes the writes
	Files []sandbox.File // shown in the place of the image's own files
	At    string         // see sandbox.Spec.At
	// KeepsHome means that the entries which the image has at the path of the user's home stay in sight.
	KeepsHome bool
}

// fresh are the directories that a sandbox mounts for itself.
var fresh = []string{"/proc", "/dev", "/run"}

// systemCaches are directories that package managers can fill again. As with the caches in home, writes there do not
// count as changes.
var systemCaches = []string{
	"/var/cache/apt", "/var/cache/dnf", "/var/cache/ldconfig", "/var/cache/man", "/var/cache/pacman",
}

func (l *layout) needOverlays(flag string) error {
	if l.overlays && l.request.CanMount {
		return nil
	}
	return fault.New(fault.Failed, "%s needs overlays, and none can be mounted here", flag).Next("ws doctor says why")
}

// addSystem makes the rest of the filesystem copy-on-write, for --cow /.
func (l *layout) addSystem() error {
	if err := l.needOverlays("--cow /"); err != nil {
		return err
	}
	l.add("/", store.Root{})
	return nil
}

// addImage puts the image beneath all the other mounts.
func (l *layout) addImage() error {
	image := l.request.Image
	if image.Root == "" {
		return nil
	}
	if err := l.needOverlays("--image"); err != nil {
		return err
	}
	for _, path := range append(l.request.View.Shown(), "/sys") {
		isThere := slices.ContainsFunc(l.mounts, func(m sandbox.Mount) bool { return fsx.Within(path, m.Path) })
		if !isThere && path != "/" && fsx.Probe(path).Exists() {
			l.mounts = append(l.mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: path})
		}
	}
	root := sandbox.Mount{
		Kind:     sandbox.Overlay,
		Path:     "/",
		Image:    image.Root,
		Source:   image.Upper,
		Work:     l.folder().Path(store.OneRun.Named("image")),
		StandIns: image.Files,
	}
	l.mounts = append(l.mounts, root)
	return errors.Join(
		fsx.MkdirAll(fsx.Disk, root.Source),
		fsx.MkdirAll(fsx.Disk, root.Work),
		fsx.Disk.Chmod(root.Source, 0o755),
	)
}
