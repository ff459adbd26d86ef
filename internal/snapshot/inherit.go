//go:build linux

package snapshot

import (
	"errors"
	"slices"

	continuity "github.com/containerd/continuity/fs"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/image"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/overlay"
)

// Inherit gives a new workspace copies of another's tool caches, and of what that has written over some images.
// They can't be links: a task writes to them in place. Where the filesystem can, they share their blocks.
func Inherit(from, to project.Workspace, images []string) (err error) {
	var dirs []string
	for _, cache := range KeptCaches(from) {
		dirs = append(dirs, cache.Dir)
	}
	for _, digest := range images {
		dirs = append(dirs, from.Live().OverImage(image.Hex(digest)))
	}
	for _, dir := range dirs {
		holdsIt := func(other string) bool { return fsx.Beneath(dir, other) }
		if fsx.Probe(dir).IsDir() && !slices.ContainsFunc(dirs, holdsIt) {
			err = errors.Join(err, copyInto(dir, to.Live().Dir()+dir[len(from.Live().Dir()):]))
		}
	}
	return err
}

// copyInto leaves all of a directory at target, or none of it.
func copyInto(source, target string) error {
	if err := errors.Join(fsx.RemoveAll(fsx.Disk, target), makeLike(fsx.Parent(source), fsx.Parent(target))); err != nil {
		return err
	}
	if err := continuity.CopyDir(target, source, continuity.WithAllowXAttrErrors()); err != nil {
		return errors.Join(err, fsx.RemoveAll(fsx.Disk, target))
	}
	return nil
}

// makeLike makes a directory, and those above it, with the modes of another and of those above that.
func makeLike(source, target string) error {
	if fsx.Probe(target).Exists() {
		return nil
	}
	if err := errors.Join(makeLike(fsx.Parent(source), fsx.Parent(target)), fsx.MkdirAll(fsx.Disk, target)); err != nil {
		return err
	}
	return overlay.Resemble(target, source, fsx.Probe(source).Mode)
}
