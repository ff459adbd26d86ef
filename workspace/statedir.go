//go:build linux

package workspace

import (
	"errors"
	"io/fs"
	"os"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// reserve is space set aside so that a discard can be recorded on a full disk.
const reserve = 64 << 10

// create makes the project's state directory appear whole.
func (p *Project) create() error {
	if err := p.usable(); err != nil {
		return err
	}
	if err := fsx.MkdirAll(fsx.Disk, p.state+"/projects"); err != nil {
		return err
	}
	// WS_HOME may name a directory that has other uses. Then it is enough that what is ours in it is private.
	if names, _ := fsx.Disk.ReadDir(p.state); len(names) == 1 {
		if err := fsx.Disk.Chmod(p.state, 0o700); err != nil {
			return err
		}
	}
	dir := p.store.Dir + "." + overlay.NewID()
	defer os.RemoveAll(dir)
	err := p.furnish(dir)
	if err == nil {
		err = fsx.Disk.Rename(dir, p.store.Dir, 0)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil // another command was first
	}
	return err
}

// furnish puts in dir what every project's state starts with.
func (p *Project) furnish(dir string) error {
	for _, name := range []string{"journal", "layers", "live", "undo", "trash"} {
		if err := fsx.MkdirAll(fsx.Disk, dir+"/"+name); err != nil {
			return err
		}
	}
	if err := fsx.WriteFile(fsx.Disk, dir+"/reserve", make([]byte, reserve), false); err != nil {
		return err
	}
	return fsx.WriteFile(fsx.Disk, dir+"/project", []byte(p.root), false)
}

// mend starts afresh where the user has deleted the state, and rm -rf has left what
// was in read-only directories. In live, that would pass for the next run's changes.
func (p *Project) mend() error {
	dir := p.store.Dir
	if fsx.Probe(dir + "/project").Exists() {
		return nil
	}
	if !fsx.Probe(dir + "/journal").Exists() {
		if err := fsx.RemoveAll(fsx.Disk, dir+"/live"); err != nil {
			return err
		}
	}
	return p.furnish(dir)
}

// anchor makes the way to the journal durable, before anything real depends on it.
func (p *Project) anchor() error {
	marker := p.store.Dir + "/anchored"
	if fsx.Probe(marker).Exists() {
		return nil
	}
	err := fsx.Sync(fsx.Disk, p.store.Dir+"/project")
	for dir := p.store.Dir; err == nil && dir != "/" && unix.Access(dir, unix.W_OK) == nil; dir = fsx.Parent(dir) {
		err = fsx.Sync(fsx.Disk, dir)
	}
	if err != nil {
		return err
	}
	return fsx.WriteFile(fsx.Disk, marker, nil, false)
}
