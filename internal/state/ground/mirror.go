package ground

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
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
		m.hasMissed.Store(false)
		err := m.addDir(s.Repo.Common, fsx.Probe(s.Repo.Common), fsx.Probe(m.at(s.Repo.Common)))
		if err != nil || !m.hasMissed.Load() {
			return explain(err)
		}
	}
	return errors.New("git keeps changing the repository's objects; try again once git has finished")
}

// mirroring holds the state of one call of UpdateMirror.
type mirroring struct {
	Source
	prune     bool
	hasMissed atomic.Bool // objects moved during this pass, so another pass is needed
}

func (m *mirroring) at(path string) string { return m.Mirror() + path[len(m.root()):] }

// addDir brings one directory up to date. st is the real directory's metadata, and own is that of the mirror's.
func (m *mirroring) addDir(dir string, st, own fsx.Stat) error {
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
	children, _ := fsx.List(dir)       // the task goes without what can't be listed
	mirrored, _ := fsx.List(m.at(dir)) // then everything is added again
	pair := openPair(dir, m.at(dir))
	defer pair.close()
	err := fsx.Parallel(len(children), func(i int) error {
		return m.add(dir+"/"+children[i].Name, pair, children[i].Stat, statIn(mirrored, children[i].Name))
	})
	if err != nil {
		return err
	}
	unlisted := slices.DeleteFunc(mirrored, func(c fsx.Child) bool { return statIn(children, c.Name).Exists() })
	if err := m.removeGone(dir, unlisted); err != nil || !holdsOnlyObjects(dir) {
		return err
	}
	if fsx.Probe(dir).Mtime != st.Mtime {
		m.hasMissed.CompareAndSwap(false, fsx.Base(dir) == "pack")
		return nil
	}
	return os.Chtimes(m.at(dir), time.Time{}, time.Unix(0, whole))
}

// statIn returns the metadata of a name in a sorted listing; zero if the listing lacks the name.
func statIn(listing []fsx.Child, name string) fsx.Stat {
	byName := func(c fsx.Child, name string) int { return cmp.Compare(c.Name, name) }
	if at, found := slices.BinarySearchFunc(listing, name, byName); found {
		return listing[at].Stat
	}
	return fsx.Stat{}
}

// holdsOnlyObjects reports whether a directory is one such as objects/ab, objects/pack or lfs/objects/ab/cd.
func holdsOnlyObjects(dir string) bool {
	parent := fsx.Parent(dir)
	if strings.HasSuffix(parent, "/objects") && !strings.HasSuffix(parent, "/lfs/objects") {
		return len(fsx.Base(dir)) == 2 || fsx.Base(dir) == "pack"
	}
	return strings.HasSuffix(fsx.Parent(parent), "/lfs/objects")
}

func (m *mirroring) add(path string, pair *dirPair, st, own fsx.Stat) error {
	kind := m.Repo.KindAt(path)
	isHalfWritten := kind == gitdir.Object && strings.HasPrefix(fsx.Base(path), "tmp_")
	if kind == gitdir.State || kind == gitdir.Fleeting || isHalfWritten || !canCopy(st) {
		return nil
	}
	if st.IsDir() {
		return m.addDir(path, st, own)
	}
	isContent := kind == gitdir.Object && holdsOnlyObjects(fsx.Parent(path)) && fsx.Base(path) != "multi-pack-index"
	if own.Exists() && isContent || own.Mode == st.Mode && own.Size == st.Size && own.Mtime == st.Mtime {
		return nil
	}
	if isContent && pair.link(fsx.Base(path)) == nil {
		return nil
	}
	fresh := m.Mirror() + "." + overlay.NewID()
	original, err := copyWhole(fresh, path)
	if errors.Is(err, errUnsteady) || err == nil && !original.Exists() {
		m.hasMissed.CompareAndSwap(false, isContent && !fsx.Probe(path).Exists())
		return nil
	}
	if err == nil && own.IsDir() {
		err = fsx.RemoveAll(fsx.Disk, m.at(path))
	}
	return cmp.Or(err, fsx.Disk.Rename(fresh, m.at(path), 0))
}

// removeGone removes from a directory of the mirror the entries that the real directory lacks. Objects are removed only
// when pruning.
func (m *mirroring) removeGone(dir string, unlisted []fsx.Child) (err error) {
	if holdsOnlyObjects(dir) && !m.prune {
		return nil
	}
	for _, child := range unlisted {
		path := dir + "/" + child.Name
		mayBeNeeded := m.Repo.KindAt(path) == gitdir.Object && !fsx.Within(dir, m.Repo.Common+"/objects/info")
		if !fsx.Probe(path).Exists() && (m.prune || !mayBeNeeded) {
			err = errors.Join(err, fsx.RemoveAll(fsx.Disk, m.at(path)))
		}
	}
	return err
}
