package rollback

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// aside is the suffix of the path that holds the real entry during an exchange by three renames.
const aside = ".aside"

// move renames an entry, and fails if the new name is taken.
func move(fsys fsx.FS, from, to string) error {
	err := fsys.Rename(from, to, fsx.NoReplace)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// NFS and some FUSE filesystems take no flags.
	st, err := fsys.Lstat(to)
	if err != nil {
		return err
	}
	if st.Exists() {
		return &fs.PathError{Op: "move to", Path: to, Err: unix.EEXIST}
	}
	return fsys.Rename(from, to, 0)
}

// exchange trades a slot with a real path. Where the filesystem can't, it takes
// three renames, and the path is absent between the first two.
func exchange(fsys fsx.FS, slot, path string) error {
	err := fsys.Rename(slot, path, fsx.Exchange)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	if err := move(fsys, path, slot+aside); err != nil {
		return err
	}
	return finishExchange(fsys, slot, path)
}

// finishExchange completes an exchange by three renames, from any point after the first rename.
func finishExchange(fsys fsx.FS, slot, path string) error {
	if st, err := fsys.Lstat(slot + aside); err != nil || !st.Exists() {
		return err
	}
	st, err := fsys.Lstat(slot)
	if err != nil {
		return err
	}
	if st.Exists() {
		if err := move(fsys, slot, path); err != nil {
			return err
		}
	}
	return move(fsys, slot+aside, slot)
}
