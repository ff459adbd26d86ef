package gitdir

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// absentNames are files that the user's git may create in a git directory while a task runs. The frozen layer hides
// each name in advance with a whiteout, an overlay's mark for a deleted file. Hiding the whole directory instead would
// hide the objects too.
var absentNames = strings.Fields(`
	HEAD.lock ORIG_HEAD.lock AUTO_MERGE.lock CHERRY_PICK_HEAD.lock REVERT_HEAD.lock REBASE_HEAD.lock MERGE_RR.lock
	MERGE_MSG.lock MERGE_AUTOSTASH.lock BISECT_HEAD.lock index.lock config.lock config.worktree.lock packed-refs.lock
	shallow.lock gc.pid.lock gc.log.lock
	ORIG_HEAD FETCH_HEAD AUTO_MERGE CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD MERGE_HEAD MERGE_MODE MERGE_MSG MERGE_RR
	MERGE_AUTOSTASH SQUASH_MSG COMMIT_EDITMSG BISECT_HEAD BISECT_START BISECT_LOG BISECT_NAMES BISECT_TERMS worktrees`)

// sharedLocks are the locks that git takes in directories which a task sees unfrozen, such as objects. The layer hides
// these locks, so that the user's git never blocks the task's.
var sharedLocks = []string{
	"objects/maintenance.lock", "objects/info/commit-graph.lock", "objects/pack/multi-pack-index.lock",
	"objects/info/commit-graphs/commit-graph-chain.lock", "info/sparse-checkout.lock",
}

// capture is the content of the state that a scan found.
type capture struct {
	*scan
	files map[string]overlay.Entry
	// known has the files of an earlier capture, each with the inode and ctime of the real file that it is a copy of.
	known Tree
}

// read returns the sorted entries of the frozen layer. Git may write during the reading, so the entries show a single
// moment only if the scan's stamp still holds afterwards.
func (s *scan) read(known Tree) ([]overlay.Entry, error) {
	c := &capture{scan: s, files: map[string]overlay.Entry{}, known: known}
	for _, dir := range s.plain {
		for _, name := range slices.Concat(absentNames, stateNames, fleetingNames) {
			c.put(dir+"/"+name, overlay.Version{})
		}
	}
	for _, path := range s.fleeting {
		c.put(path, overlay.Version{})
	}
	for _, repo := range s.repos {
		if err := c.readRepository(repo); err != nil {
			return nil, err
		}
	}
	entries := slices.Collect(maps.Values(c.files))
	overlay.Sort(entries)
	return entries, nil
}

// put adds a file to the layer; a zero version hides the path. A directory hides all the real files beneath it.
func (c *capture) put(path string, v overlay.Version) {
	e := overlay.Entry{Path: path, After: v}
	if v.Mode.IsDir() {
		e.Flags = overlay.Opaque
	}
	c.files[path] = e
}

func (c *capture) putDir(path string, mode fsx.Mode) {
	c.put(path, overlay.Version{Mode: mode, Source: fsx.Source{Rel: path}})
}

func (c *capture) readRepository(repo scannedRepo) error {
	for _, name := range sharedLocks {
		if path := repo.path + "/" + name; fsx.Probe(fsx.Parent(path)).IsDir() {
			c.put(path, overlay.Version{})
		}
	}
	var files []fileMeta
	for _, top := range slices.Compact([]string{repo.path, repo.refs}) {
		c.showWorktrees(top, repo.worktrees[1:])
		for _, worktree := range repo.worktrees {
			files = c.appendFiles(files, strings.TrimSuffix(top+"/"+worktree, "/"))
		}
	}
	var loose []fileMeta
	if repo.hasManyRefs {
		files, loose = splitLoose(files, repo.refs)
	}
	if err := c.copyFiles(files); err != nil {
		return err
	}
	if err := c.pack(repo.refs, loose); err != nil {
		return err
	}
	for _, worktree := range repo.worktrees {
		c.takeLockedIndex(repo, worktree)
	}
	return nil
}

// showWorktrees has the layer show the given linked worktrees, and hide any that the user makes later. Later worktrees
// can't be hidden if a worktree has submodules, because the submodules' objects lie beneath the same directory and must
// show through.
func (c *capture) showWorktrees(top string, worktrees []string) {
	dir := top + "/worktrees"
	hasModules := func(worktree string) bool { return IsReal(top + "/" + worktree + "modules") }
	if st := fsx.Probe(dir); st.IsDir() && !slices.ContainsFunc(worktrees, hasModules) {
		c.putDir(dir, st.Mode)
	} else if st.Exists() {
		delete(c.files, dir)
	}
	for _, worktree := range worktrees {
		path := strings.TrimSuffix(top+"/"+worktree, "/")
		if st := fsx.Probe(path); st.IsDir() {
			dir := overlay.Version{Mode: st.Mode, Source: fsx.Source{Rel: path}}
			c.files[path] = overlay.Entry{Path: path, After: dir}
		}
	}
}

// appendFiles puts the directories beneath dir in the layer, and adds all else to a list.
func (c *capture) appendFiles(files []fileMeta, dir string) []fileMeta {
	for _, child := range c.Listings[dir].Children {
		if child.Mode.IsDir() {
			c.putDir(string(child.Path), child.Mode)
			files = c.appendFiles(files, string(child.Path))
		} else {
			files = append(files, child)
		}
	}
	return files
}

func splitLoose(files []fileMeta, refs string) (others, loose []fileMeta) {
	for _, file := range files {
		if file.Mode.IsRegular() && fsx.Beneath(string(file.Path), refs+"/refs") {
			loose = append(loose, file)
		} else {
			others = append(others, file)
		}
	}
	return others, loose
}

// copyFiles puts files in the layer. They are copies and never links: git appends to a log in place,
// and a link would change the ctime of the user's file.
func (c *capture) copyFiles(files []fileMeta) error {
	versions := make([]overlay.Version, len(files))
	err := fsx.Parallel(len(files), func(i int) (err error) {
		path := string(files[i].Path)
		versions[i], _ = c.known.File(path)
		if versions[i].Ino != files[i].Ino || versions[i].Ctime != files[i].Ctime {
			versions[i], _, err = readWhole(path)
		}
		if errors.Is(err, fs.ErrPermission) {
			versions[i], err = overlay.Version{}, nil // the user's own git can't read it either
		}
		return err
	})
	for i, v := range versions {
		if !v.Mode.IsRegular() && !v.Mode.IsLink() {
			v = overlay.Version{}
		}
		c.put(string(files[i].Path), v)
	}
	return err
}

// pack puts loose refs into the layer's packed-refs. To copy 100,000 of them as files would take most of a minute.
func (c *capture) pack(refs string, loose []fileMeta) error {
	if len(loose) == 0 {
		return nil
	}
	path := refs + "/packed-refs"
	data, err := c.files[path].After.Read()
	if err != nil {
		return err
	}
	packed := parsePacked(data)
	var unpackable []fileMeta
	for i, value := range c.valuesOf(loose) {
		name := string(loose[i].Path)[len(refs)+1:]
		c.Loose[string(loose[i].Path)] = value
		if canBePacked(name, value) {
			packed[name] = value
		} else {
			unpackable = append(unpackable, loose[i])
		}
	}
	c.put(path, overlay.WithData(loose[0].Mode, encodePacked(packed)))
	return c.copyFiles(unpackable)
}

// valuesOf returns the value of each loose ref. Only the refs that have changed since the earlier scan are read.
func (c *capture) valuesOf(loose []fileMeta) []string {
	unchanged := map[fileMeta]bool{}
	for _, found := range c.earlier.Listings {
		for _, child := range found.Children {
			unchanged[child] = true
		}
	}
	values := make([]string, len(loose))
	_ = fsx.Parallel(len(loose), func(i int) error {
		values[i] = c.earlier.Loose[string(loose[i].Path)]
		if values[i] == "" || !unchanged[loose[i]] {
			data, _ := fsx.ReadFile(fsx.Disk, string(loose[i].Path)) // if unread, pack tries a copy instead
			values[i] = strings.TrimSpace(string(data))
		}
		return nil
	})
	return values
}

// takeLockedIndex completes, in the layer, a commit that the user is making. git commit -a writes the new index as
// index.lock, moves the branch, and only then renames the lock to index. If a task saw the new commit beside the old
// index, the task's next commit would revert the user's.
func (c *capture) takeLockedIndex(repo scannedRepo, worktree string) {
	path := repo.path + "/" + worktree + "index"
	st := fsx.Probe(path + ".lock")
	if st.Size == 0 || lastMove(repo, worktree) < st.Mtime {
		return
	}
	c.check(path + ".lock")
	lock, _, err := readWhole(path + ".lock")
	if err == nil && index.HasChecksum(lock.Source.Data) {
		c.put(path, lock)
	}
}

// lastMove returns when the real files that say where a worktree's HEAD is were last written.
func lastMove(repo scannedRepo, worktree string) (mtime int64) {
	head, _ := Open(NewDisk(), repo.path).HEAD(worktree) // an unreadable HEAD names no branch to check
	for _, name := range []string{worktree + "HEAD", head.Branch, tablesList, worktree + tablesList} {
		if st := fsx.Probe(repo.refs + "/" + name); st.IsRegular() {
			mtime = max(mtime, st.Mtime)
		}
	}
	return mtime
}
