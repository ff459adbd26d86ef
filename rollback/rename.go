//go:build linux

package rollback

import (
	"errors"
	"io/fs"

	"github.com/ws/ws/internal/fsx"
	"golang.org/x/sys/unix"
)

// aside names the slot that the slow exchange passes the real entry through.
const aside = ".aside"

// move renames without replacing.
func move(fsys fsx.FS, from, to string) error {
	err := fsys.Rename(from, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// NFS and some FUSE filesystems take no flags.
	if st, err := fsys.Lstat(to); err != nil {
		return err
	} else if st.Exists() {
		return &fs.PathError{Op: "move to", Path: to, Err: unix.EEXIST}
	}
	return fsys.Rename(from, to, 0)
}

// exchange trades a slot with a real path. Where the filesystem can't, it takes
// three renames, and the path is absent between the first two.
func exchange(fsys fsx.FS, slot, path string) error {
	err := fsys.Rename(slot, path, unix.RENAME_EXCHANGE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	if err := move(fsys, path, slot+aside); err != nil {
		return err
	}
	return finishExchange(fsys, slot, path)
}

// finishExchange completes a slow exchange from any point after its first rename.
func finishExchange(fsys fsx.FS, slot, path string) error {
	if st, err := fsys.Lstat(slot + aside); err != nil || !st.Exists() {
		return err
	}
	if st, err := fsys.Lstat(slot); err != nil {
		return err
	} else if st.Exists() {
		if err := move(fsys, slot, path); err != nil {
			return err
		}
	}
	return move(fsys, slot+aside, slot)
}

// set changes the mode, unless the directory or its mode is no longer ours.
func (m dirMode) set(fsys fsx.FS, mode fsx.Mode) error {
	st, err := fsys.Lstat(m.Path)
	if err != nil || st.Ino != m.Ino || st.Mode == mode || st.Mode != m.Old && st.Mode != m.During && st.Mode != m.Final {
		return err
	}
	return fsys.Chmod(m.Path, mode)
}

// fewSyncs is how many files are worth syncing one by one. Beyond it, syncing
// the whole filesystem is quicker, though it waits for other programs' data.
const fewSyncs = 48

// syncSet collects files and directories to make durable.
type syncSet map[string]bool

func (set syncSet) sync(fsys fsx.FS) error {
	synced := map[fsx.Volume]bool{}
	for path := range set {
		st, err := fsys.Lstat(path)
		switch {
		case err != nil:
		case !st.IsDir() && !st.IsRegular() || synced[st.Volume]:
		case len(set) <= fewSyncs:
			err = fsx.Sync(fsys, path)
		case st.IsDir(): // the set holds the directory of each of its files
			synced[st.Volume] = true
			err = fsys.SyncAll(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sync makes the swaps durable, whichever way they now stand.
func (in *intent) sync(fsys fsx.FS) error {
	set := syncSet{}
	for _, list := range [][]swap{in.Locks, in.Swaps} {
		for _, s := range list {
			set[fsx.Parent(s.Path)], set[fsx.Parent(s.Slot)] = true, true
		}
	}
	for _, m := range in.Modes {
		set[m.Path] = true
	}
	return set.sync(fsys)
}
