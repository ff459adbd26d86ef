package ground

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// note is a file in Source.Cache that names a layer to reuse. There is one for the latest full copy, and one for the
// latest changes to it under each Hiding. The first line of the file is the layer's ID, which keeps the layer from
// being collected. The rest is this struct as JSON.
type note struct {
	Layer overlay.Layer
	Base  string // for a layer of changes, the ID of the full copy beneath it
	Boot  string // only a full copy is synced, so changes from another boot may be torn
}

func (s Source) fullCopyNote() string { return s.Cache + "/base" }

func (s Source) changesNote() string {
	key := fsx.HashBytes([]byte(s.Hiding.Key))
	return fmt.Sprintf("%s/changes-%x", s.Cache, key[:8])
}

// readNote returns the zero note if the file is missing or can't be read.
func readNote(file string) (n note) {
	data, _ := fsx.ReadFile(fsx.Disk, file)
	_, rest, _ := bytes.Cut(data, []byte("\n"))
	if json.Unmarshal(rest, &n) != nil {
		return note{}
	}
	now := time.Now()
	_ = os.Chtimes(file, now, now) // the collector drops the notes that nobody uses
	return n
}

// write replaces a note. If that fails, the next run makes the layer again.
func (n note) write(file string) {
	data, _ := json.Marshal(n)
	_ = fsx.ReplaceFile(file, slices.Concat([]byte(n.Layer.ID+"\n"), data), 0o600, false)
}

// latest is the last snapshot that was taken under one Hiding. The zero value means that there is none.
type latest struct {
	fullCopy  overlay.Layer
	inventory inventory
	changes   overlay.Stack // at most one layer
	entries   []overlay.Entry
}

func (s Source) readLatest() (l latest) {
	fullCopy := readNote(s.fullCopyNote()).Layer
	if fullCopy.ID == "" {
		return l
	}
	l.inventory, _ = readInventory(s.Layers, fullCopy) // without it, a new full copy is made
	if l.inventory == nil {
		return latest{}
	}
	l.fullCopy = fullCopy
	if n := readNote(s.changesNote()); n.Base == fullCopy.ID && n.Boot == s.Boot {
		if entries, err := s.Layers.Entries(n.Layer); err == nil {
			l.changes = overlay.Stack{n.Layer}
			l.entries = entries
		}
	}
	return l
}

// take returns a snapshot of the project as it is now. If nothing has changed, it returns the last snapshot again.
func (s Source) take(ctx context.Context) (overlay.Stack, error) {
	if err := fsx.MkdirAll(fsx.Disk, s.Cache); err != nil {
		return nil, err
	}
	lock, err := waitForLock(ctx, s.Cache+".lock") // workspaces that start side by side wait for one copy
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	last := s.readLatest()
	var changes []change
	if last.inventory != nil {
		changes = s.compare(last.inventory)
	}
	if last.inventory == nil || last.isOutgrownBy(changes) || s.linksTracked(last.inventory) {
		last, err = s.makeFullCopy(ctx, last)
		if err != nil {
			return nil, explain(err)
		}
		changes = s.compare(last.inventory)
	}
	stack, err := s.addChangesLayer(ctx, last, changes)
	return stack, explain(err)
}

// isOutgrownBy reports whether there are enough changes to make a new full copy. Each change makes every start a little
// slower, and only a full copy links the files of ignored directories instead of copying them.
func (l latest) isOutgrownBy(changes []change) bool {
	const fewFiles, fewBytes = 500, 32 << 20
	var bytes int64
	for _, c := range changes {
		if e := overlay.Find(l.entries, c.path); e == nil || !c.isIn(e) {
			bytes += c.st.Size
		}
	}
	return len(changes) > max(fewFiles, l.inventory.files()/20) || bytes > fewBytes
}

// linksTracked reports whether git has come to track a file in a directory whose files the full copy shares with the
// project by hard links.
func (s Source) linksTracked(inv inventory) bool {
	isShared := func(r row) bool { return r.isShared }
	if !slices.ContainsFunc(inv, func(d inventoryDir) bool { return slices.ContainsFunc(d.rows, isShared) }) {
		return false
	}
	staged, _ := s.Repo.Index() // if the index can't be read, nothing counts as tracked
	dir, hasShared := "\x00", false
	for _, e := range staged.Entries {
		// Neighbours are mostly in one directory, and few directories have such files.
		cut := strings.LastIndexByte(e.Name, '/') + 1
		if e.Name[:cut] != dir {
			dir = e.Name[:cut]
			rel, isInside := strings.CutPrefix(strings.TrimSuffix(s.Repo.Top+"/"+dir, "/"), s.root())
			d := inv.findDir(rel)
			hasShared = isInside && d != nil && slices.ContainsFunc(d.rows, isShared)
		}
		if hasShared {
			return true
		}
	}
	return false
}

// standIn returns the version that a task gets for a file that is being written: the one in git's index, if there is
// one, since a tracked file must not look deleted.
func (s Source) standIn(ctx context.Context, path string) (overlay.Version, error) {
	staged, err := gitmerge.Staged(ctx, s.Repo, path)
	has := "does not have it yet"
	if staged.Mode.Exists() {
		has = "has the version in git's index"
	}
	s.Notify(text.Path(path) + " is being written, so the task " + has)
	return staged, err
}

// isIn reports whether e, an entry of an earlier snapshot, already holds the change.
func (c change) isIn(e *overlay.Entry) bool {
	if c.st.IsDir() || !c.st.Exists() {
		return e.After.Mode == c.st.Mode && c.isHidden == (e.Flags&overlay.Inert != 0)
	}
	return stampOfVersion(e.After).is(stampOf(c.st))
}

// addChangesLayer returns a snapshot: the full copy, and a layer that holds the changes. A hidden path is an Inert
// deletion in that layer.
func (s Source) addChangesLayer(ctx context.Context, last latest, changes []change) (overlay.Stack, error) {
	fullCopy := overlay.Stack{last.fullCopy}
	isSame := func(c change, e overlay.Entry) bool { return c.path == e.Path && c.isIn(&e) }
	if slices.EqualFunc(changes, last.entries, isSame) {
		return append(fullCopy, last.changes...), nil
	}
	copier := NewCopier(s.Layers)
	defer copier.Close()
	entries := make([]overlay.Entry, len(changes))
	err := fsx.Parallel(len(changes), func(i int) (err error) {
		c, e := changes[i], &entries[i]
		e.Path = c.path
		switch earlier := overlay.Find(last.entries, c.path); {
		case earlier != nil && c.isIn(earlier):
			*e = *earlier
		case c.isHidden:
			e.Flags = overlay.Inert
		case c.st.Exists():
			e.After, err = copier.Take(c.path)
		}
		if errors.Is(err, errUnsteady) {
			e.After, err = s.standIn(ctx, c.path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	stack, err := s.Layers.Underlay(fullCopy, entries)
	if err == nil && len(stack) > 1 {
		note{Layer: stack[1], Base: last.fullCopy.ID, Boot: s.Boot}.write(s.changesNote())
	} else {
		_ = fsx.Disk.Remove(s.changesNote()) // there may be none
	}
	return stack, err
}

const noRoomHint = "free some space, as with ws gc, or run on the real files with --backend overlay"

// explain adds a hint to an error that a full disk caused.
func explain(err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fault.New(fault.Failed, "no snapshot of the project was made: %w", err).Next(noRoomHint)
	}
	return err
}

// underHiding returns the layers of a kept snapshot for a run whose policy may hide other files than the last run's
// did. It hides the files that are newly hidden, and adds the files that have stopped being hidden.
func (s Source) underHiding(ctx context.Context, g Ground, checkouts []gitmerge.Checkout) (overlay.Stack, error) {
	if g.Hiding == s.Hiding.Key {
		return g.Layers, nil
	}
	tree, err := s.Layers.Tree(g.Layers)
	if err != nil {
		return nil, err
	}
	entries := s.hiddenIn(tree, s.root())
	copier := NewCopier(s.Layers)
	defer copier.Close()
	var wereHidden []string
	for _, e := range tree.Entries {
		if e.Flags&overlay.Inert == 0 {
			continue
		}
		wereHidden = append(wereHidden, e.Path)
		for _, c := range s.addChange(nil, e.Path, fsx.Probe(e.Path), nil) {
			if c.isHidden {
				continue
			}
			shown, err := copier.Take(c.path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", text.Path(c.path), err)
			}
			entries = append(entries, overlay.Entry{Path: c.path, After: shown})
		}
	}
	overlay.Sort(entries)
	g.Layers, err = s.Layers.Underlay(g.Layers, entries)
	if err != nil || wereHidden == nil {
		return g.Layers, err
	}
	// The files just added are today's. A tracked file must be the commit's version instead, or a reset in the task
	// would take the user's edits out.
	tracked := s.differences(ctx, checkouts, wereHidden).tracked
	tracked = slices.DeleteFunc(tracked, func(path string) bool { return !fsx.WithinAny(path, wereHidden) })
	return s.restore(ctx, g, checkouts, tracked, nil)
}

// hiddenIn returns an Inert deletion for each path beneath a directory of a snapshot that Hiding hides.
func (s Source) hiddenIn(tree overlay.Tree, dir string) (entries []overlay.Entry) {
	names, err := tree.Names(dir)
	if err != nil {
		// Hide all of a directory that can't be listed, since the task could change its mode and read it.
		return []overlay.Entry{{Path: dir, Flags: overlay.Inert | overlay.Rebased}}
	}
	for _, name := range names {
		path := dir + "/" + name
		switch isDir := tree.Mode(path).IsDir(); {
		case s.isExcluded(path):
		case s.Hiding.Hides(path, isDir):
			entries = append(entries, overlay.Entry{Path: path, Flags: overlay.Inert | overlay.Rebased})
		case isDir:
			entries = append(entries, s.hiddenIn(tree, path)...)
		}
	}
	return entries
}

// Fit returns git's layers with an index that describes the files of the snapshot g. The copies have other inodes and
// ctimes than the real files, so git status would otherwise read every one.
func (s Source) Fit(g Ground, git gitdir.Stored) (gitdir.Stored, error) {
	if !g.IsSnapshot() || git.Fits == g.Layers[0].ID || s.Repo.Top != s.root() {
		return git, nil
	}
	if s.Memo != nil {
		return s.fitOrRecall(g, git)
	}
	return s.fit(g, git)
}

func (s Source) fit(g Ground, git gitdir.Stored) (gitdir.Stored, error) {
	files, err := s.Layers.Files(git.Layers())
	staged := overlay.Find(files, s.Repo.Dir+"/index")
	if err != nil || staged == nil {
		return git, err
	}
	inv, _ := readInventory(s.Layers, g.Layers[0]) // if either can't be read, git reads the files
	data, _ := staged.After.Read()
	data = index.ForCopies(data, func(e index.Entry) (uint64, int64, bool) {
		r := inv.find("/" + e.Name)
		if r == nil || r.isShared {
			return 0, 0, false
		}
		return r.inode, r.ctime, e.Describes(r.original.stat(), staged.After.Mtime)
	})
	if data != nil {
		fitted := overlay.Entry{Path: staged.Path, After: overlay.WithData(staged.After.Mode, data)}
		fitted.After.Mtime = staged.After.Mtime // git uses this time to decide which entries to doubt
		git, err = git.With(s.Layers, overlay.NewID(), []overlay.Entry{fitted})
	}
	git.Fits = g.Layers[0].ID
	return git, err
}
