//go:build linux

package watch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// Tripwire tells, when it is asked, of every change to some trees that was made before the question.
// The kernel queues an event before the call that caused it returns, so there is nothing to wait for.
// It is for one goroutine at a time.
type Tripwire struct {
	roots []string
	skip  func(dir string) bool
	fd    int
	dirs  map[int32]string // by watch
	most  int
}

// NewTripwire watches every directory in the trees. It fails if that would take over a quarter
// of the user's watches, or if the trees can be changed from another machine.
func NewTripwire(roots []string, skip func(dir string) bool) (*Tripwire, error) {
	if slices.ContainsFunc(roots, isRemote) {
		return nil, errors.New("the project is on a filesystem whose changes can't be watched")
	}
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches") // without it, none are taken
	watches, _ := strconv.Atoi(strings.TrimSpace(string(limit)))
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("inotify: %w", err)
	}
	t := &Tripwire{roots: roots, skip: skip, fd: fd, dirs: map[int32]string{}, most: watches / 4}
	if err := t.watchAll(roots); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func isRemote(dir string) bool {
	var fs unix.Statfs_t
	_ = unix.Statfs(dir, &fs) // then watching it fails
	remote := []uint32{
		unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC,
		unix.CEPH_SUPER_MAGIC, unix.AFS_FS_MAGIC,
	}
	return slices.Contains(remote, uint32(fs.Type))
}

// Close gives the watches back.
func (t *Tripwire) Close() { unix.Close(t.fd) }

func (t *Tripwire) watchAll(dirs []string) error {
	for _, dir := range dirs {
		if t.skip(dir) {
			continue
		}
		watch, err := unix.InotifyAddWatch(t.fd, dir, events|unix.IN_MOVE_SELF)
		if err == unix.ENOSPC || err == unix.ENOMEM || len(t.dirs) >= t.most {
			return errors.New("the project has too many directories for fs.inotify.max_user_watches")
		}
		if err != nil {
			continue // it is gone, or not ours to read
		}
		t.dirs[int32(watch)] = dir
		entries, _ := os.ReadDir(dir) // likewise
		var inner []string
		for _, entry := range entries {
			if entry.IsDir() {
				inner = append(inner, dir+"/"+entry.Name())
			}
		}
		if err := t.watchAll(inner); err != nil {
			return err
		}
	}
	return nil
}

// Tripped returns the paths that have changed since the last call, sorted. A directory
// that has come stands for all that is in it. After an error, the Tripwire is of no more use.
func (t *Tripwire) Tripped() (paths []string, _ error) {
	var arrived []string
	var buffer [8 << 10]byte
	for {
		n, err := unix.Read(t.fd, buffer[:])
		if err == unix.EAGAIN {
			break
		}
		if err != nil {
			return nil, err
		}
		for _, e := range parseEvents(buffer[:n]) {
			path := strings.TrimSuffix(t.dirs[e.watch]+"/"+e.name, "/")
			switch {
			case e.mask&unix.IN_Q_OVERFLOW != 0:
				paths = append(paths, t.roots...)
				arrived = append(arrived, t.roots...)
			case e.mask&unix.IN_IGNORED != 0:
				delete(t.dirs, e.watch)
			case e.mask&unix.IN_ISDIR != 0 && e.mask&(unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_ATTRIB) != 0:
				arrived = append(arrived, path)
				fallthrough
			default:
				paths = append(paths, path)
			}
		}
	}
	slices.SortFunc(paths, fsx.Compare)
	slices.Sort(arrived)
	return slices.Compact(paths), t.watchAll(slices.Compact(arrived))
}
