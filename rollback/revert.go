package rollback

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// revert takes back a swap, if it was made. It reports false if a later edit is in the way.
func (s swap) revert(fsys fsx.FS) (bool, error) {
	if err := finishExchange(fsys, s.Slot, s.Path); err != nil {
		return blocked(err)
	}
	slot, err := fsys.Lstat(s.Slot)
	if err != nil {
		return false, err
	}
	if s.HadOld && !slot.Exists() {
		return s.neverDisplaced(fsys)
	}
	if slot.Exists() && (!s.HadOld || slot.Ino == s.NewIno) {
		return true, nil
	}
	now, err := fsys.Lstat(s.Path)
	switch {
	case err != nil:
		return false, err
	case !now.Exists() && s.HadOld && !s.Transient:
		return blocked(move(fsys, s.Slot, s.Path))
	case !now.Exists():
		return true, nil
	}
	if found, err := treeFingerprint(fsys, s.Path, "", now.Volume); err != nil || found != s.NewMark {
		return false, err
	}
	if s.HadOld {
		return blocked(exchange(fsys, s.Slot, s.Path))
	}
	return blocked(move(fsys, s.Path, s.Slot))
}

// neverDisplaced is for a swap whose slot is missing. It reports whether the old entry never left its path, as opposed
// to being deleted with the whole staging directory, as git clean would do.
func (s swap) neverDisplaced(fsys fsx.FS) (bool, error) {
	if bucket, err := fsys.Lstat(fsx.Parent(s.Slot)); err != nil || bucket.Exists() {
		return err == nil, err
	}
	now, err := fsys.Lstat(s.Path)
	return now.Ino == s.OldIno || (s.Transient && !now.Exists()), err
}

// release removes a lock file that the transaction made, unless another program has made its own there since.
func (s swap) release(fsys fsx.FS) error {
	st, err := fsys.Lstat(s.Path)
	if err != nil || fingerprint("", st) != s.NewMark {
		return err
	}
	return fsys.Remove(s.Path)
}

// blocked turns the error of a rename into the result of revert. A path that is taken or gone gives false and no error.
// Any other error, as from a failing disk, is passed on.
func blocked(err error) (bool, error) {
	takenOrGone := errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist)
	parentReplaced := errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
	if takenOrGone || parentReplaced {
		return false, nil
	}
	return err == nil, err
}
