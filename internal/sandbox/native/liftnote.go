//go:build linux

package native

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// A lift takes many steps, and the run may end, or init be killed, at any of
// them. So it keeps a note beside the control socket, from which
// finishLiftAt puts the upper directory in order before it is sealed.
//
// The note holds the lifted directory's path in the upper directory, a NUL, and
// the name of the spare one. The note's own name says which of the two is whole.
const (
	originalIsWhole = "lift-linking"
	spareIsWhole    = "lift-removing"
)

// liftsStopped makes a lift give up where it is, and leave its note.
var liftsStopped atomic.Bool

// stopLifting returns once init no longer writes to any overlay.
func (v *view) stopLifting() {
	liftsStopped.Store(true)
	v.lifting.Lock()
}

type liftNote struct {
	dir  int
	name string
}

func (m mounted) noteLift(notes int, rel, spare string) (*liftNote, error) {
	fd, err := unix.Openat(notes, originalIsWhole, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	content := m.upperPath + rel[len("."):] + "\x00" + spare
	_, err = fsx.Borrow(fd).WriteAt([]byte(content), 0)
	return &liftNote{notes, originalIsWhole}, err
}

func (n *liftNote) advance(name string) error {
	err := unix.Renameat(n.dir, n.name, n.dir, name)
	if err == nil {
		n.name = name
	}
	return err
}

func (n *liftNote) remove() {
	if !liftsStopped.Load() {
		_ = unix.Unlinkat(n.dir, n.name, 0) // a note whose spare is gone asks for nothing
	}
}

// finishLiftAt ends a lift that was cut short in the sandbox, now over, that had the
// given control socket. It can be repeated.
func finishLiftAt(control string) error {
	notes := fsx.Parent(control)
	for _, state := range []string{originalIsWhole, spareIsWhole} {
		note, err := fsx.ReadFile(fsx.Disk, notes+"/"+state)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = finishLift(string(note), state)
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

func finishLift(note, state string) error {
	original, name, _ := strings.Cut(note, "\x00")
	if name == "" {
		return nil // it ended before the note was written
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

// openUp makes a directory writable, and returns what gives it its mode back.
func openUp(dir string) (restore func()) {
	mode := fsx.Probe(dir).Mode
	_ = fsx.Disk.Chmod(dir, mode|0o700) // if it matters, the change that needs it says so
	return func() { _ = fsx.Disk.Chmod(dir, mode) }
}

// rescueNewcomers moves to the spare what other processes put in the original during the lift.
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
