//go:build unix

package overlay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	continuity "github.com/containerd/continuity/fs"
	"github.com/ws/ws/internal/fsx"
	"golang.org/x/sys/unix"
)

// A copy may be left from an earlier run, of any workspace. An entry of it stays only if its listing
// shows that nothing has touched it since it was copied, and that it was copied from the very version
// which is wanted now. Sealing links a task's files into a layer, but that touches them.

// origin tells one version of an entry from any other. The zero origin is that of none.
type origin struct{ A, B, Time int64 }

// Copy makes a copied root hold the view of the stack. The task must not start within the same tick of the file clock.
func (s *Scanner) Copy(root Root) error {
	err := s.refresh(root)
	if err != nil && fsx.RemoveAll(fsx.Disk, root.Upper) == nil {
		err = s.refresh(root) // whatever an earlier task left there is out of the way now
	}
	if err != nil {
		return fmt.Errorf("copying %s: %w", root.Path, err)
	}
	return nil
}

// refreshing is one copy on its way to a view.
type refreshing struct {
	root    Root
	listing []copied        // one row for each entry of the view
	missing []int           // the places in it of those that must be copied
	touched map[string]bool // the directories whose attributes must be set
}

func (s *Scanner) refresh(root Root) error {
	began := fsx.FileClock()
	var present []copied
	var presentErr error
	var listing sync.WaitGroup
	listing.Go(func() { present, presentErr = survey(root) })
	view, err := s.View(root)
	listing.Wait()
	if err := errors.Join(err, presentErr); err != nil {
		return err
	}
	r := &refreshing{root: root, touched: map[string]bool{}}
	extra := r.compare(view, present, began)
	if len(extra)+len(r.missing)+len(r.touched) == 0 {
		return nil
	}
	if err := fsx.RemoveAll(fsx.Disk, listingOf(root)); err != nil {
		return err
	}
	if err := r.clear(extra); err != nil {
		return err
	}
	if err := r.fill(view, s.Progress); err != nil {
		return err
	}
	return writeListing(root, slices.DeleteFunc(r.listing, func(row copied) bool { return !row.Mode.Exists() }))
}

// survey returns what a copy holds. What is no longer as it was copied has no origin.
func survey(root Root) (present []copied, _ error) {
	listed, _ := readListing(root) // then nothing has one
	present = make([]copied, 0, len(listed))
	err := walkCopy(root, func(rel string, st fsx.Stat) {
		for len(listed) > 0 && listed[0].Rel != rel && fsx.Compare(listed[0].Rel, rel) < 0 {
			listed = listed[1:]
		}
		row := copied{Rel: rel, Mode: st.Mode, Ino: st.Ino, Ctime: st.Ctime}
		if len(listed) > 0 && listed[0] == (copied{rel, st.Mode, st.Ino, st.Ctime, listed[0].From}) {
			row = listed[0]
		}
		present = append(present, row)
	})
	return present, err
}

// originOf goes by content for a layer's file. A real one that changed in the present tick could change again unseen.
func originOf(v Version, now int64) origin {
	isReal := v.Source.Dir == "" && v.Source.Data == nil && v.Ino != 0
	switch {
	case isReal && changedSince(fsx.Stat{Ctime: v.Ctime}, now):
		return origin{}
	case isReal:
		return origin{int64(v.Ino), v.Size, v.Ctime}
	case v.Mode.IsLink():
		v.Hash = fsx.HashBytes([]byte(v.Link))
	}
	return origin{int64(binary.BigEndian.Uint64(v.Hash[:])), int64(binary.BigEndian.Uint64(v.Hash[8:])) | 1, v.Mtime}
}

// compare works out what is to be done, and returns the entries of the copy that must go.
func (r *refreshing) compare(view []Entry, present []copied, now int64) (extra []string) {
	r.listing = make([]copied, len(view))
	for i := range view {
		v := view[i].After
		rel := view[i].Path[len(r.root.Path):]
		for ; len(present) > 0 && present[0].Rel != rel && fsx.Compare(present[0].Rel, rel) < 0; present = present[1:] {
			extra = append(extra, present[0].Rel)
		}
		var had copied
		if len(present) > 0 && present[0].Rel == rel {
			had = present[0]
			present = present[1:]
		}
		from := originOf(v, now)
		r.listing[i] = copied{Rel: rel, From: from}
		switch {
		case had.From == from && from != origin{} && (had.Mode == v.Mode || v.Mode.IsLink() && had.Mode.IsLink()):
			r.listing[i] = had
		case had.Mode.IsDir() && v.Mode.IsDir():
			r.touched[rel] = true
		case had.Mode.Exists():
			extra = append(extra, rel)
			r.missing = append(r.missing, i)
		default:
			r.missing = append(r.missing, i)
		}
	}
	for _, row := range present {
		extra = append(extra, row.Rel)
	}
	return extra
}

// open lets entries be made and removed in the directory of one.
func (r *refreshing) open(rel string) error {
	if rel == "" {
		return nil
	}
	dir := rel[:strings.LastIndexByte(rel, '/')]
	r.touched[dir] = true
	if st := fsx.Probe(r.root.Upper + dir); st.IsDir() && st.Mode&0o700 != 0o700 {
		return fsx.Disk.Chmod(r.root.Upper+dir, st.Mode|0o700)
	}
	return nil
}

func (r *refreshing) clear(extra []string) error {
	gone := "\x00"
	for _, rel := range extra {
		if fsx.Beneath(rel, gone) {
			continue
		}
		gone = rel
		if err := errors.Join(r.open(rel), fsx.RemoveAll(fsx.Disk, r.root.Upper+rel)); err != nil {
			return err
		}
	}
	return nil
}

func (r *refreshing) fill(view []Entry, progress func(done, total int)) error {
	at := func(i int) string { return r.root.Upper + r.listing[i].Rel }
	opened := ""
	for _, i := range r.missing {
		var err error
		if dir := fsx.Parent(at(i)); dir != opened {
			opened = dir
			err = r.open(r.listing[i].Rel)
		}
		if err == nil && view[i].After.Mode.IsDir() {
			r.touched[r.listing[i].Rel] = true
			err = fsx.MkdirAll(fsx.Disk, at(i))
		}
		if err != nil {
			return err
		}
	}
	err := fsx.Parallel(len(r.missing), func(n int) error {
		if progress != nil {
			progress(n, len(r.missing))
		}
		i := r.missing[n]
		if view[i].After.Mode.IsDir() {
			return nil
		}
		// What the user can't read, or has just deleted, the task goes without.
		if err := copyLeaf(at(i), view[i].After); err != nil && !vanished(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		return r.note(i)
	})
	for i := len(view) - 1; err == nil && i >= 0; i-- {
		if view[i].After.Mode.IsDir() && r.touched[r.listing[i].Rel] {
			err = errors.Join(resetAttrs(at(i), attrsOf(view[i].After)), r.note(i))
		}
	}
	return err
}

// note completes the row of an entry that has just been made.
func (r *refreshing) note(i int) error {
	row := &r.listing[i]
	st, err := fsx.Disk.Lstat(r.root.Upper + row.Rel)
	row.Mode = st.Mode
	row.Ino = st.Ino
	row.Ctime = st.Ctime
	return err
}

// resetAttrs is setAttrs that also takes away those which an earlier task gave a directory.
func resetAttrs(dir string, attrs fsx.Attrs) error {
	if file, err := fsx.OpenEntry(fsx.Disk, dir, attrs.Mode); err == nil {
		for name := range fsx.Portable(file.Xattrs()) {
			if _, stays := attrs.Xattrs[name]; !stays {
				_ = unix.Lremovexattr(dir, name) // attributes are no changes, so one that stays does no harm
			}
		}
		file.Close()
	}
	return setAttrs(dir, attrs)
}

// View lists what the task is to see in root, as After versions.
func (s *Scanner) View(root Root) ([]Entry, error) {
	if err := s.loadPrior(); err != nil {
		return nil, err
	}
	real, err := s.realView(root)
	if err != nil {
		return nil, err
	}
	layers := slices.DeleteFunc(slices.Clone(s.prior), func(e Entry) bool {
		if !fsx.Within(e.Path, root.Path) || e.Flags&Virtual != 0 {
			return true
		}
		return s.Hides(e.Path) && e.Flags&Hidden == 0 && !e.After.Mode.IsDir()
	})
	dirs := map[string]bool{fsx.Parent(root.Path): true}
	view := slices.DeleteFunc(Compose(real, layers), func(e Entry) bool {
		shown := e.After.Mode.Exists() && dirs[fsx.Parent(e.Path)]
		if shown && e.After.Mode.IsDir() {
			dirs[e.Path] = true
		}
		return !shown
	})
	for path, content := range s.StandIns {
		if e := Find(view, path); e != nil && e.After.Mode.IsRegular() {
			e.After = WithData(e.After.Mode, []byte(content))
		}
	}
	return view, nil
}

func (s *Scanner) realView(root Root) (real []Entry, _ error) {
	left := slices.DeleteFunc(slices.Concat(s.Hidden, s.Scratch), func(path string) bool { return !fsx.Beneath(path, root.Path) })
	// What is beneath an entry of the layers that is no plain directory doesn't show.
	enters := func(dir string) bool {
		e := Find(s.prior, dir)
		return !slices.Contains(left, dir) && (e == nil || e.Flags&Opaque == 0 && e.After.Mode.IsDir())
	}
	add := func(path string, st fsx.Stat) {
		canCopy := st.IsDir() || st.IsRegular() || st.IsLink() || st.Type() == unix.S_IFIFO
		if canCopy && !slices.Contains(left, path) {
			v := Version{Mode: st.Mode, Size: st.Size, Ino: st.Ino, Ctime: st.Ctime, Mtime: st.Mtime, Source: fsx.Source{Rel: path}}
			real = append(real, Entry{Path: path, After: v})
		}
	}
	add(root.Path, fsx.Probe(root.Path))
	if !enters(root.Path) || !s.showsReal(root.Path) {
		return real, nil
	}
	err := fsx.WalkAhead(root.Path, enters, add)
	if errors.Is(err, fs.ErrPermission) {
		err = nil
	}
	return real, err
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
