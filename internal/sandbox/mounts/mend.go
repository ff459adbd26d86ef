//go:build linux

package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// A copy-up takes many steps, and the run may end, or init be killed, at any of them. So a copy-up keeps a note, from
// which Mend puts the upper directory in order before it is sealed.
//
// The note holds the original directory's path in the upper directory, a NUL, and the name of the spare directory. The
// note's own name, which is one of these, says which of the two directories is complete.
const (
	originalIsWhole = "lift-linking"
	spareIsWhole    = "lift-removing"
)

// copyUpsStopped makes a copy-up give up where it is, and leave its note.
var copyUpsStopped atomic.Bool

// PauseCopyUps waits for a copy-up that is under way, during which a directory is in two places. No other copy-up
// starts until resume is called.
func (v *View) PauseCopyUps() (resume func()) {
	if v == nil {
		return func() {}
	}
	v.copyingUp.Lock()
	return v.copyingUp.Unlock
}

// StopCopyUps cuts short a copy-up that is under way. Once it returns, init never writes to an overlay again.
func (v *View) StopCopyUps() {
	copyUpsStopped.Store(true)
	v.PauseCopyUps()
}

type copyUpNote struct {
	dir  int
	name string
}

func (m mounted) noteCopyUp(notes int, rel, spare string) (*copyUpNote, error) {
	fd, err := unix.Openat(notes, originalIsWhole, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	content := m.upperPath + rel[len("."):] + "\x00" + spare
	_, err = fsx.Borrow(fd).WriteAt([]byte(content), 0)
	return &copyUpNote{notes, originalIsWhole}, err
}

func (n *copyUpNote) advance(name string) error {
	err := unix.Renameat(n.dir, n.name, n.dir, name)
	if err == nil {
		n.name = name
	}
	return err
}

func (n *copyUpNote) remove() {
	if !copyUpsStopped.Load() {
		_ = unix.Unlinkat(n.dir, n.name, 0) // a note whose spare is gone asks for nothing
	}
}

// Mend finishes or drops a copy-up that was cut short, in a sandbox that has ended. control is the path that the
// sandbox's control socket had. Mend can be repeated.
func Mend(control string) error {
	notes := fsx.Parent(control)
	for _, state := range []string{originalIsWhole, spareIsWhole} {
		note, err := fsx.ReadFile(fsx.Disk, notes+"/"+state)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = finishCopyUp(string(note), state)
		}
		if err == nil {
			err = fsx.Disk.Remove(notes + "/" + state)
		}
		if err != nil {
			return fmt.Errorf("finishing the move of a directory: %w", err)
		}
	}
	return nil
}

func finishCopyUp(note, state string) error {
	original, name, _ := strings.Cut(note, "\x00")
	if name == "" {
		return nil // init ended before the note was written
	}
	parent := fsx.Parent(original)
	spare := parent + "/" + name
	if !fsx.Probe(spare).IsDir() {
		return nil
	}
	defer openUp(parent)()
	if state == originalIsWhole {
		return fsx.RemoveAll(fsx.Disk, spare)
	}
	restore := openUp(spare)
	err := unix.Lsetxattr(spare, "user.overlay.opaque", []byte("y"), 0)
	restore()
	if err == nil {
		err = rescueNewcomers(original, spare)
	}
	if err == nil {
		err = fsx.RemoveAll(fsx.Disk, original)
	}
	if err == nil {
		err = fsx.Disk.Rename(spare, original, 0)
	}
	return err
}

// openUp makes a directory writable, and returns a function that restores its mode.
func openUp(dir string) (restore func()) {
	mode := fsx.Probe(dir).Mode
	_ = fsx.Disk.Chmod(dir, mode|0o700) // if it matters, the change that needs it says so
	return func() { _ = fsx.Disk.Chmod(dir, mode) }
}

// rescueNewcomers moves to the spare whatever other processes put in the original during the copy-up.
func rescueNewcomers(original, spare string) error {
	children, err := fsx.List(original)
	if err != nil {
		return err
	}
	for _, child := range children {
		from := original + "/" + child.Name
		to := spare + "/" + child.Name
		twin := fsx.Probe(to)
		switch {
		case child.IsWhiteout() || child.Ino == twin.Ino:
		case child.IsDir() && twin.IsDir():
			err = rescueNewcomers(from, to)
		default:
			err = errors.Join(fsx.RemoveAll(fsx.Disk, to), fsx.Disk.Rename(from, to, 0))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
