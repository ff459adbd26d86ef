package importing

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// entry is a file, link or directory of an unpacked image, which holds nothing else.
type entry struct {
	rel string // from the top of the tree, beginning with a slash
	fsx.Stat
}

// copyTree copies a tree to an empty directory, with its modes, times and hard links. The copies are the user's,
// whoever owns the originals. files counts all that is not a directory. progress may be nil.
func copyTree(ctx context.Context, from, to string, progress func(int, int)) (files int, bytes int64, _ error) {
	var entries []entry
	err := fsx.Walk(from, func(path string, st fsx.Stat) bool {
		entries = append(entries, entry{path[len(from):], st})
		return true
	})
	if err != nil {
		return 0, 0, err
	}
	copies := map[uint64]string{} // by the original's inode
	for i, e := range entries {
		if first, isCopied := copies[e.Ino]; isCopied {
			err = os.Link(first, to+e.rel)
		} else {
			err = copyEntry(from+e.rel, to+e.rel, e.Stat)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return 0, 0, err
		}
		if e.IsRegular() && e.Links > 1 {
			copies[e.Ino] = to + e.rel
		}
		if !e.IsDir() {
			files++
			bytes += e.Size
		}
		if progress != nil {
			progress(i+1, len(entries))
		}
	}
	for _, e := range slices.Backward(entries) { // a directory's time is set after its entries are made
		if e.IsLink() {
			continue
		}
		times := []unix.Timespec{unix.NsecToTimespec(e.Mtime), unix.NsecToTimespec(e.Mtime)}
		if err := errors.Join(fsx.Disk.Chmod(to+e.rel, e.Perm()), unix.UtimesNano(to+e.rel, times)); err != nil {
			return 0, 0, err
		}
	}
	return files, bytes, nil
}

func copyEntry(from, to string, st fsx.Stat) error {
	if st.IsDir() {
		return os.Mkdir(to, 0o700)
	}
	if st.IsLink() {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	}
	source, err := fsx.Disk.Open(from, os.O_RDONLY) // this opens a file of mode 000 too
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := fsx.Disk.Open(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = fsx.Stream(target, source, st.Size)
	return errors.Join(err, target.Close())
}
