//go:build unix

package overlay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	continuity "github.com/containerd/continuity/fs"
	"github.com/ws/ws/internal/base/fsx"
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
	now     int64
	present []copied        // what the copy holds, from the entry that is to be compared next
	listing []copied        // one row for each entry of the view
	extra   []string        // the entries of the copy that must go
	missing []wanted        // those that must be copied
	dirs    []wanted        // every directory
	touched map[string]bool // the directories whose attributes must be set
}

// wanted is a version, and its place in the listing.
type wanted struct {
	row int
	Version
}

func (s *Scanner) refresh(root Root) error {
	r := &refreshing{root: root, now: fsx.FileClock(), touched: map[string]bool{}}
	var err error
	r.present, err = survey(root)
	if err != nil {
		return err
	}
	r.listing = make([]copied, 0, len(r.present)+len(r.present)/8)
	settled := s.settledObjects(r)
	err = s.eachInView(root, settled, func(path string, v *Version) {
		if s.Fleeting != nil && v.Source.Dir == "" && v.Mode.IsRegular() && s.Fleeting(path) {
			return
		}
		r.compare(path[len(root.Path):], v)
		if count, isSettled := settled[path]; isSettled {
			r.listing = append(r.listing, r.present[:count]...)
			r.present = r.present[count:]
		}
	})
	if err != nil {
		return err
	}
	for _, row := range r.present {
		r.extra = append(r.extra, row.Rel)
	}
	if len(r.extra)+len(r.missing)+len(r.touched) == 0 {
		return nil
	}
	if err := fsx.RemoveAll(fsx.Disk, listingOf(root)); err != nil {
		return err
	}
	if err := r.clear(); err != nil {
		return err
	}
	if err := r.fill(s.Progress); err != nil {
		return err
	}
	return writeRows(listingOf(root), slices.DeleteFunc(r.listing, func(row copied) bool { return !row.Mode.Exists() }))
}

// settledObjects returns the directories of git's loose objects that need no second look, with the number of files
// in each. An object never changes, so it is enough that none has come or gone on either side.
func (s *Scanner) settledObjects(r *refreshing) map[string]int {
	const objects = "/.git/objects"
	settled := map[string]int{}
	if s.loadTree() != nil || fsx.HoldsAny(r.root.Path+objects, s.Hidden) {
		return nil
	}
	for i, row := range r.present {
		if len(row.Rel) != len(objects+"/00") || !fsx.Beneath(row.Rel, objects) || !row.Mode.IsDir() {
			continue
		}
		path := r.root.Path + row.Rel
		count := 0
		isWhole := Find(s.tree.Entries, path) == nil && len(Beneath(s.tree.Entries, path)) == 0
		for ; i+1+count < len(r.present) && fsx.Beneath(r.present[i+1+count].Rel, row.Rel); count++ {
			isWhole = isWhole && r.present[i+1+count].From != origin{}
		}
		st := fsx.Probe(path)
		real := originOf(&Version{Mode: st.Mode, Size: st.Size, Ino: st.Ino, Ctime: st.Ctime}, r.now)
		if isWhole && st.IsDir() && row.From == real && real != (origin{}) {
			settled[path] = count
		}
	}
	return settled
}

// survey returns what a copy holds. What is no longer as it was copied has no origin.
func survey(root Root) (present []copied, _ error) {
	listed, _ := readRows(listingOf(root)) // then nothing has one
	left, err := readRows(leftIn(root))
	isKnown := err == nil && listed != nil && fsx.Probe(leftIn(root)).Exists()
	if err := fsx.RemoveAll(fsx.Disk, leftIn(root)); err != nil {
		return nil, err
	}
	if !isKnown {
		left, err = differences(root, listed, func(string, fsx.Stat) {})
	}
	present = make([]copied, 0, len(listed)+len(left))
	for _, row := range left {
		at, found := slices.BinarySearchFunc(listed, row.Rel, func(c copied, rel string) int {
			return fsx.Compare(c.Rel, rel)
		})
		present = append(present, listed[:at]...)
		listed = listed[at:]
		if found {
			listed = listed[1:]
		}
		if row.Mode.Exists() {
			present = append(present, row)
		}
	}
	return append(present, listed...), err
}

// differences walks a copy, and returns the rows that are not as they are listed. One that is gone has no mode.
func differences(root Root, listed []copied, visit func(rel string, st fsx.Stat)) (rows []copied, _ error) {
	err := walkCopy(root, func(rel string, st fsx.Stat) {
		visit(rel, st)
		for ; len(listed) > 0 && listed[0].Rel != rel && fsx.Compare(listed[0].Rel, rel) < 0; listed = listed[1:] {
			rows = append(rows, copied{Rel: listed[0].Rel})
		}
		var was copied
		if len(listed) > 0 && listed[0].Rel == rel {
			was = listed[0]
			listed = listed[1:]
		}
		if was.Mode != st.Mode || was.Ino != st.Ino || was.Ctime != st.Ctime {
			rows = append(rows, copied{Rel: rel, Mode: st.Mode, Ino: st.Ino, Ctime: st.Ctime})
		}
	})
	for _, gone := range listed {
		rows = append(rows, copied{Rel: gone.Rel})
	}
	return rows, err
}

// originOf goes by content for a layer's file. A real one that changed in the present tick could change again unseen.
func originOf(v *Version, now int64) origin {
	isReal := v.Source.Dir == "" && v.Source.Data == nil && v.Ino != 0
	switch {
	case isReal && changedSince(fsx.Stat{Ctime: v.Ctime}, now):
		return origin{}
	case isReal:
		return origin{int64(v.Ino), v.Size, v.Ctime}
	}
	hash := v.Hash
	if v.Mode.IsLink() {
		hash = fsx.HashBytes([]byte(v.Link))
	}
	return origin{int64(binary.BigEndian.Uint64(hash[:])), int64(binary.BigEndian.Uint64(hash[8:])) | 1, v.Mtime}
}

// compare works out what is to be done for the next entry of the view.
func (r *refreshing) compare(rel string, v *Version) {
	for len(r.present) > 0 && r.present[0].Rel != rel && fsx.Compare(r.present[0].Rel, rel) < 0 {
		r.extra = append(r.extra, r.present[0].Rel)
		r.present = r.present[1:]
	}
	var had copied
	if len(r.present) > 0 && r.present[0].Rel == rel {
		had = r.present[0]
		r.present = r.present[1:]
	}
	row := copied{Rel: rel, From: originOf(v, r.now)}
	switch {
	case had.From == row.From && row.From != origin{} && (had.Mode == v.Mode || v.Mode.IsLink() && had.Mode.IsLink()):
		row = had
	case had.Mode.IsDir() && v.Mode.IsDir():
		r.touched[rel] = true
	case had.Mode.Exists():
		r.extra = append(r.extra, rel)
		fallthrough
	default:
		r.missing = append(r.missing, wanted{len(r.listing), *v})
	}
	if v.Mode.IsDir() {
		r.dirs = append(r.dirs, wanted{len(r.listing), *v})
	}
	r.listing = append(r.listing, row)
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

func (r *refreshing) clear() error {
	gone := "\x00"
	for _, rel := range r.extra {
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

func (r *refreshing) fill(progress func(done, total int)) error {
	at := func(w wanted) string { return r.root.Upper + r.listing[w.row].Rel }
	opened := ""
	for _, w := range r.missing {
		var err error
		if dir := fsx.Parent(at(w)); dir != opened {
			opened = dir
			err = r.open(r.listing[w.row].Rel)
		}
		if err == nil && w.Mode.IsDir() {
			r.touched[r.listing[w.row].Rel] = true
			err = fsx.MkdirAll(fsx.Disk, at(w))
		}
		if err != nil {
			return err
		}
	}
	err := fsx.Parallel(len(r.missing), func(n int) error {
		if progress != nil {
			progress(n, len(r.missing))
		}
		w := r.missing[n]
		if w.Mode.IsDir() {
			return nil
		}
		// What the user can't read, or has just deleted, the task goes without.
		if err := copyLeaf(at(w), w.Version); err != nil && !vanished(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		return r.note(w.row)
	})
	for _, w := range slices.Backward(r.dirs) {
		if err == nil && r.touched[r.listing[w.row].Rel] {
			err = errors.Join(resetAttrs(at(w), attrsOf(w.Version)), r.note(w.row))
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
