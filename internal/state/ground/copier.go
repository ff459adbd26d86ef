package ground

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"github.com/ws/ws/overlay"
)

// errUnsteady means that a program keeps writing a file, so that no copy of it would be whole.
var errUnsteady = fmt.Errorf("it is being written: %w", overlay.ErrDamaged)

// longestPause is how long a program is assumed to take, at most, between two writes of one save.
const longestPause = 150 * time.Millisecond

// copyWhole copies the real file at path to the path at, as the file was between two saves. It returns the original's
// metadata, which is zero if the file has gone or can't be read. The ctime in the result is 0 if a later write
// might leave the real ctime as it is, so that the copy is never taken for current.
func copyWhole(at, path string) (fsx.Stat, error) {
	const patience = longestPause + 50*time.Millisecond
	for began, tries := time.Now(), 0; tries < 2 || time.Since(began) < patience; tries++ {
		st := fsx.Probe(path)
		if !canCopy(st) || st.IsDir() {
			return fsx.Stat{}, nil
		}
		if IsBeingSaved(path, st) {
			time.Sleep(2 * time.Millisecond)
			continue
		}
		fsx.WaitForTick(st.Ctime, fsx.Parent(path)) // from here on, a write gives the file another ctime
		willShow := showsNextWrite(path, st)
		err := overlay.CopyFile(at, path, st)
		now := fsx.Probe(path)
		isSame := now.Ino == st.Ino && now.Ctime == st.Ctime && now.Size == st.Size
		if isSame && err == nil {
			if !willShow {
				st.Ctime = 0
			}
			return st, nil
		}
		_ = fsx.Disk.Remove(at) // it may never have been made
		if isSame && errors.Is(err, fs.ErrPermission) {
			return fsx.Stat{}, nil
		}
		if isSame {
			return fsx.Stat{}, err
		}
	}
	return fsx.Stat{}, errUnsteady
}

// showsNextWrite makes sure that the next write to a real file changes its ctime, even if the write goes through a
// memory mapping. It reports false if it can't.
func showsNextWrite(path string, st fsx.Stat) bool {
	if !st.IsRegular() {
		return true
	}
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return true // copying the file fails too
	}
	defer file.Close()
	return !inuse.IsOpenForWriting(file) || inuse.StampNextWrite(fsx.Descriptor(file))
}

func canCopy(st fsx.Stat) bool {
	return st.IsDir() || st.IsRegular() || st.IsLink() || st.Type() == unix.S_IFIFO
}

// IsBeingSaved reports whether a program has just written to a real file, and still has the file open. A file that
// stays open without being written, as a database may, is not being saved.
func IsBeingSaved(path string, st fsx.Stat) bool {
	if !st.IsRegular() || time.Since(time.Unix(0, st.Ctime)) > longestPause {
		return false
	}
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	return inuse.IsOpenForWriting(file)
}

// AwaitSave waits briefly for any save of a real file that is under way, and then returns the file's metadata.
func AwaitSave(path string) fsx.Stat {
	for began := time.Now(); IsBeingSaved(path, fsx.Probe(path)) && time.Since(began) < longestPause; {
		time.Sleep(2 * time.Millisecond)
	}
	return fsx.Probe(path)
}

// Copier makes temporary copies of real files, and keeps them until the caller has put them in a layer. It is safe for
// concurrent use.
type Copier struct {
	dir   string
	count atomic.Int64
}

// NewCopier returns a Copier, which the caller must close. If the process dies, the collector deletes the copies.
func NewCopier(layers overlay.Store) *Copier { return &Copier{dir: layers.Path(overlay.NewID())} }

// Close deletes the copies. If that fails, the collector deletes them.
func (c *Copier) Close() { _ = fsx.RemoveAll(fsx.Disk, c.dir) }

// Take returns the version at a real path, with content that no later save changes. It fails with overlay.ErrDamaged if
// the file keeps being written.
func (c *Copier) Take(path string) (overlay.Version, error) {
	if st := fsx.Probe(path); st.IsDir() {
		return overlay.Describe(fsx.Source{Rel: path}, st)
	}
	if err := fsx.MkdirAll(fsx.Disk, c.dir); err != nil {
		return overlay.Version{}, err
	}
	at := fmt.Sprint(c.dir, "/", c.count.Add(1))
	original, err := copyWhole(at, path)
	if err != nil || !original.Exists() {
		return overlay.Version{}, err
	}
	return overlay.Describe(fsx.Source{Rel: at}, original)
}

// Held is Take in the form that Source.Record needs: a file that can't be copied gives an Unknown version.
func (c *Copier) Held(path string) overlay.Version {
	v, err := c.Take(path)
	v.Unknown = err != nil
	return v
}
