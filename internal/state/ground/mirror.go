package ground

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/overlay"
)

// A task on a snapshot needs the user's git objects, including later ones, but no real directory may show through its
// overlay. So the overlay's lowest layer is a mirror of the git directory, without git's state. The mirror has hard
// links to the objects, which never change, and copies of the few other files, such as hooks. All workspaces share the
// mirror. When the user's git gc removes an object, the mirror keeps it until a collection finds that no task is
// running.

// Mirror returns the directory of the mirror, which stands for the project's directory in an overlay's lowest layer.
// The mirror is never synced, so each boot has its own.
func (s Source) Mirror() string { return s.Cache + ".git/" + s.Boot }

// UpdateMirror adds to the mirror everything that the git directory has now. With prune, it also removes the objects
// that the git directory has lost.
func (s Source) UpdateMirror(ctx context.Context, prune bool) error {
	if !fsx.Beneath(s.Repo.Common, s.root()) {
		return fsx.MkdirAll(fsx.Disk, s.Mirror()) // the repository has a mount of its own, if there is one
	}
	// Two updates at once would each remove what the other has just made.
	lock, err := waitForLock(ctx, s.Cache+".git.lock")
	if err != nil {
		return err
	}
	defer lock.Release()
	m := &mirroring{Source: s, prune: prune}
	// If git gc packs objects meanwhile, one pass can miss both the old files and the new pack.
	for range 10 {
		m.hasMissed = false
		if err := m.addDir(s.Repo.Common, fsx.Probe(s.Repo.Common)); err != nil || !m.hasMissed {
			return explain(err)
		}
	}
	return errors.New("git keeps changing the repository's objects; try again once git has finished")
}

// mirroring holds the state of one call of UpdateMirror.
type mirroring struct {
	Source
	prune     bool
	hasMissed bool // objects moved during this pass, so another pass is needed
}

func (m *mirroring) at(path string) string { return m.Mirror() + path[len(m.root()):] }

func (m *mirroring) addDir(dir string, st fsx.Stat) error {
	own := fsx.Probe(m.at(dir))
	// The mirror's directory gets this time once it has all of the real one's objects. The real time itself would not
	// do, since two directories that are written in one tick of the clock have the same.
	whole := st.Mtime - 1
	if holdsOnlyObjects(dir) && own.Mtime == whole && !m.prune {
		return nil
	}
	if !own.IsDir() {
		err := errors.Join(fsx.RemoveAll(fsx.Disk, m.at(dir)), fsx.MkdirAll(fsx.Disk, m.at(dir)))
		if err := errors.Join(err, overlay.Resemble(m.at(dir), dir, st.Mode|0o700)); err != nil {
			return err
		}
	}
	fsx.WaitForTick(st.Ctime, dir)
	children, _ := fsx.List(dir) // the task goes without what can't be listed
	for _, child := range children {
		if err := m.add(dir+"/"+child.Name, child.Stat); err != nil {
			return err
		}
	}
	if err := m.removeGone(dir); err != nil || !holdsOnlyObjects(dir) {
		return err
	}
	if fsx.Probe(dir).Mtime != st.Mtime {
		m.hasMissed = m.hasMissed || fsx.Base(dir) == "pack"
		return nil
	}
	return os.Chtimes(m.at(dir), time.Time{}, time.Unix(0, whole))
}

// holdsOnlyObjects reports whether a directory is one such as objects/ab, objects/pack or lfs/objects/ab/cd.
func holdsOnlyObjects(dir string) bool {
	parent := fsx.Parent(dir)
	if strings.HasSuffix(parent, "/objects") && !strings.HasSuffix(parent, "/lfs/objects") {
		return len(fsx.Base(dir)) == 2 || fsx.Base(dir) == "pack"
	}
	return strings.HasSuffix(fsx.Parent(parent), "/lfs/objects")
}

func (m *mirroring) add(path string, st fsx.Stat) error {
	kind := m.Repo.KindAt(path)
	isHalfWritten := kind == gitdir.Object && strings.HasPrefix(fsx.Base(path), "tmp_")
	if kind == gitdir.State || kind == gitdir.Fleeting || isHalfWritten || !canCopy(st) {
		return nil
	}
	if st.IsDir() {
		return m.addDir(path, st)
	}
	own := fsx.Probe(m.at(path))
	isContent := kind == gitdir.Object && holdsOnlyObjects(fsx.Parent(path)) && fsx.Base(path) != "multi-pack-index"
	if own.Exists() && isContent || own.Mode == st.Mode && own.Size == st.Size && own.Mtime == st.Mtime {
		return nil
	}
	if isContent && fsx.HardLink(path, m.at(path)) == nil {
		return nil
	}
	fresh := m.Mirror() + "." + overlay.NewID()
	original, err := copyWhole(fresh, path)
	if errors.Is(err, errUnsteady) || err == nil && !original.Exists() {
		m.hasMissed = m.hasMissed || isContent && !fsx.Probe(path).Exists()
		return nil
	}
	if err == nil && own.IsDir() {
		err = fsx.RemoveAll(fsx.Disk, m.at(path))
	}
	return cmp.Or(err, fsx.Disk.Rename(fresh, m.at(path), 0))
}

// removeGone removes from a directory of the mirror the entries that the real directory lacks. Objects are removed only
// when pruning.
func (m *mirroring) removeGone(dir string) (err error) {
	if holdsOnlyObjects(dir) && !m.prune {
		return nil
	}
	names, _ := fsx.Disk.ReadDir(m.at(dir)) // then there is nothing to remove
	for _, name := range names {
		path := dir + "/" + name
		mayBeNeeded := m.Repo.KindAt(path) == gitdir.Object && !fsx.Within(dir, m.Repo.Common+"/objects/info")
		if !fsx.Probe(path).Exists() && (m.prune || !mayBeNeeded) {
			err = errors.Join(err, fsx.RemoveAll(fsx.Disk, m.at(path)))
		}
	}
	return err
}
