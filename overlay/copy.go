//go:build unix

package overlay

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	continuity "github.com/containerd/continuity/fs"
	"github.com/ws/ws/internal/fsx"
	"golang.org/x/sys/unix"
)

// copied is one entry of a copy as the task got it. The list of them is kept
// beside the copy, so that any later process can tell what changed.
type copied struct {
	Rel   string
	Mode  fsx.Mode
	Ino   uint64
	Ctime int64
}

// Copy fills a copied root with the view of the stack. The task must not start
// within the same tick of the file clock.
func (s *Scanner) Copy(root Root) (err error) {
	s.prior, err = s.Store.Fold(s.Stack)
	if err != nil {
		return err
	}
	s.loaded = true
	view, err := s.view(root)
	if err != nil {
		return err
	}
	for path, content := range s.StandIns {
		if e := Find(view, path); e != nil && e.After.Mode.IsRegular() {
			e.After = WithData(e.After.Mode, []byte(content))
		}
	}
	at := func(e *Entry) string { return root.Upper + e.Path[len(root.Path):] }
	for i := range view {
		if view[i].After.Mode.IsDir() {
			if err := fsx.MkdirAll(fsx.Disk, at(&view[i])); err != nil {
				return err
			}
		}
	}
	err = fsx.Parallel(len(view), func(i int) error {
		if s.Progress != nil {
			s.Progress(i, len(view))
		}
		if e := &view[i]; !e.After.Mode.IsDir() {
			// What the user can't read, or has just deleted, the task goes without.
			if err := copyLeaf(at(e), e.After); !vanished(err) && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
		return nil
	})
	for i := len(view) - 1; err == nil && i >= 0; i-- {
		if e := &view[i]; e.After.Mode.IsDir() {
			err = setAttrs(at(e), attrsOf(e.After))
		}
	}
	if err != nil {
		return fmt.Errorf("copying %s: %w", root.Path, err)
	}
	return writeListing(root)
}

// writeListing records what a fresh copy holds.
func writeListing(root Root) error {
	var listing []copied
	if err := walkCopy(root, func(rel string, st fsx.Stat) {
		listing = append(listing, copied{rel, st.Mode, st.Ino, st.Ctime})
	}); err != nil {
		return err
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(listing); err != nil {
		return err
	}
	if err := fsx.WriteFile(fsx.Disk, root.Upper+".new", data.Bytes(), false); err != nil {
		return err
	}
	return fsx.Disk.Rename(root.Upper+".new", root.Upper+".list", 0)
}

// view lists what the task is to see in root, as After versions.
func (s *Scanner) view(root Root) ([]Entry, error) {
	var real []Entry
	add := func(path string, st fsx.Stat) bool {
		canCopy := st.IsDir() || st.IsRegular() || st.IsLink() || st.Type() == unix.S_IFIFO
		if slices.Contains(s.Scratch, path) || !canCopy {
			return false
		}
		v := Version{Mode: st.Mode, Size: st.Size, Mtime: st.Mtime, Source: fsx.Source{Rel: path}}
		real = append(real, Entry{Path: path, After: v})
		return true
	}
	add(root.Path, fsx.Probe(root.Path))
	err := fsx.Walk(root.Path, func(path string, st fsx.Stat) bool { return s.showsReal(path) && add(path, st) })
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	layers := slices.DeleteFunc(slices.Clone(s.prior), func(e Entry) bool {
		if !fsx.Within(e.Path, root.Path) || e.Flags&Virtual != 0 {
			return true
		}
		return s.Hides(e.Path) && e.Flags&Hidden == 0 && !e.After.Mode.IsDir()
	})
	dirs := map[string]bool{fsx.Parent(root.Path): true}
	return slices.DeleteFunc(Compose(real, layers), func(e Entry) bool {
		shown := e.After.Mode.Exists() && dirs[fsx.Parent(e.Path)]
		if shown && e.After.Mode.IsDir() {
			dirs[e.Path] = true
		}
		return !shown
	}), nil
}

func copyLeaf(at string, v Version) (err error) {
	if v.Mode.IsLink() && v.Link == "" {
		v.Link, err = fsx.Readlink(v.Source.File())
		if err != nil {
			return err
		}
	}
	if !v.Mode.IsRegular() || v.Source.Data != nil {
		return write(at, v)
	}
	source, err := fsx.Disk.Open(v.Source.File(), unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := fsx.Disk.Open(at, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer target.Close()
	// For large files continuity reflinks where it can, and keeps holes.
	if v.Size < 1<<20 || continuity.CopyFile(fsx.PathOf(target), fsx.PathOf(source)) != nil {
		if _, err := fsx.Stream(target, source, v.Size); err != nil {
			return err
		}
	}
	return target.SetAttrs(attrsOf(v))
}

func walkCopy(root Root, visit func(rel string, st fsx.Stat)) error {
	st, err := fsx.Disk.Lstat(root.Upper)
	if err != nil || !st.IsDir() {
		return err
	}
	visit("", st)
	return fsx.Walk(root.Upper, func(path string, st fsx.Stat) bool {
		if st.Type() != unix.S_IFSOCK {
			visit(path[len(root.Upper):], st)
		}
		return true
	})
}

// copiedIn returns what a copy held when it was made, or else as of the scanner's listing. It is nil if it was never made.
func (s *Scanner) copiedIn(root Root) (listing []copied, _ error) {
	if s.Listing != nil {
		for _, row := range s.listedIn(root) {
			listing = append(listing, copied{row.path[len(root.Path):], row.mode, row.ino, row.ctime})
		}
		return listing, nil
	}
	data, err := fsx.ReadFile(fsx.Disk, root.Upper+".list")
	if vanished(err) {
		return nil, nil
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&listing)
	}
	if err != nil {
		return nil, fmt.Errorf("%s.list: %w (%v)", root.Upper, ErrDamaged, err)
	}
	return listing, nil
}

// compareCopy lists what an upper directory would hold after the same task.
func (s *Scanner) compareCopy(root Root) ([]found, error) {
	listing, err := s.copiedIn(root)
	if err != nil || listing == nil {
		return nil, err
	}
	var changes ancestry
	add := func(rel string, was fsx.Mode, st fsx.Stat, changed bool) {
		f := found{path: root.Path + rel, dir: root.Upper, rel: rel, st: st, inCopy: true, was: was}
		if st.Exists() {
			s.noteWalked(&f)
		}
		if !s.inScratch(root, f.path) {
			changes.add(f, changed)
		}
	}
	err = walkCopy(root, func(rel string, st fsx.Stat) {
		for ; len(listing) > 0 && fsx.Compare(listing[0].Rel, rel) < 0; listing = listing[1:] {
			add(listing[0].Rel, listing[0].Mode, fsx.Stat{}, true)
		}
		var was copied
		if len(listing) > 0 && listing[0].Rel == rel {
			was = listing[0]
			listing = listing[1:]
		}
		rewritten := !st.IsDir() && (was.Ino != st.Ino || was.Ctime != st.Ctime)
		if s.isStandIn(root, rel) {
			add(rel, was.Mode, st, false)
			return
		}
		// An overlay would have copied up a database in order to write its log.
		add(rel, was.Mode, st, was.Mode != st.Mode || rewritten || hasLog(st, root.Upper, rel))
	})
	for _, gone := range listing {
		add(gone.Rel, gone.Mode, fsx.Stat{}, true)
	}
	return changes.list, err
}

// isStandIn reports whether a file of a copy has the content that stands in for its own. That must never become real.
func (s *Scanner) isStandIn(root Root, rel string) bool {
	if len(s.StandIns) == 0 {
		return false
	}
	content, listed := s.StandIns[root.Path+rel]
	if !listed || fsx.Probe(root.Upper+rel).Size != int64(len(content)) {
		return false
	}
	data, _ := fsx.ReadFile(fsx.Disk, root.Upper+rel) // then it is something else
	return string(data) == content
}

// inScratch reports whether path is within one of the scratch paths beneath root.
func (s *Scanner) inScratch(root Root, path string) bool {
	return slices.ContainsFunc(s.Scratch, func(dir string) bool {
		return fsx.Beneath(dir, root.Path) && fsx.Within(path, dir)
	})
}
