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
	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// This file fills a copied root. The copy may be left from an earlier run, of any workspace. A file of the copy is
// reused only if its row shows that nothing has touched the file since it was copied, and that it was copied from the
// very version which is wanted. Sealing links a task's files into a layer, which changes their ctimes, so a file that a
// layer shares is never reused.

// fingerprint tells one version of a file from any other: by inode, size and ctime for a real file, and otherwise by
// hash and mtime. The zero fingerprint matches no version.
type fingerprint struct{ A, B, Time int64 }

// Copy makes a copied root hold the view of the stack, and reuses what an earlier run left in the copy. The task must
// not start within the same tick of the file clock, or its first writes could go unnoticed.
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

// refresher works out and makes the changes that turn an existing copy into the view.
type refresher struct {
	root    Root
	now     int64
	present []copyRow       // what the copy holds, from the entry that is to be compared next
	listing []copyRow       // one row for each entry of the view
	extra   []string        // the entries of the copy that must go
	missing []wanted        // the entries of the view that must be copied
	dirs    []wanted        // every directory
	touched map[string]bool // the directories whose attributes must be set
}

// wanted is a version that the copy is to hold, with the index of its row in refresher.listing.
type wanted struct {
	row int
	Version
}

func (s *Scanner) refresh(root Root) error {
	r := &refresher{root: root, now: fsx.FileClock(), touched: map[string]bool{}}
	var err error
	r.present, err = presentRows(root)
	if err != nil {
		return err
	}
	r.listing = make([]copyRow, 0, len(r.present)+len(r.present)/8)
	unchanged := s.unchangedObjectDirs(r)
	err = s.eachInView(root, unchanged, func(path string, v *Version) {
		if s.Fleeting != nil && v.Source.Dir == "" && v.Mode.IsRegular() && s.Fleeting(path) {
			return
		}
		r.compare(path[len(root.Path):], v)
		if row := &r.listing[len(r.listing)-1]; isObjectDir(row.Rel, v.Mode) && !s.showsAsReal(path) {
			row.From = fingerprint{} // the copy may lack an object that a later view has
		}
		if count, isUnchanged := unchanged[path]; isUnchanged {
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
	if err := fsx.RemoveAll(fsx.Disk, rowsFile(root)); err != nil {
		return err
	}
	if err := r.clear(); err != nil {
		return err
	}
	if err := r.fill(s.Progress); err != nil {
		return err
	}
	return writeRows(rowsFile(root), slices.DeleteFunc(r.listing, func(row copyRow) bool { return !row.Mode.Exists() }))
}

// unchangedObjectDirs returns the directories of git's loose objects whose files need not be compared, with the number
// of files in each. An object never changes, so it is enough that no object has come or gone on either side.
func (s *Scanner) unchangedObjectDirs(r *refresher) map[string]int {
	unchanged := map[string]int{}
	if s.loadTree() != nil {
		return nil
	}
	for i, row := range r.present {
		if !isObjectDir(row.Rel, row.Mode) {
			continue
		}
		path := r.root.Path + row.Rel
		count := 0
		isWhole := s.showsAsReal(path)
		for ; i+1+count < len(r.present) && fsx.Beneath(r.present[i+1+count].Rel, row.Rel); count++ {
			isWhole = isWhole && r.present[i+1+count].From != fingerprint{}
		}
		st := fsx.Probe(path)
		real := fingerprintOf(&Version{Mode: st.Mode, Size: st.Size, Ino: st.Ino, Ctime: st.Ctime}, r.now)
		if isWhole && st.IsDir() && row.From == real && real != (fingerprint{}) {
			unchanged[path] = count
		}
	}
	return unchanged
}

// isObjectDir reports whether an entry of a copy is a directory of git's loose objects.
func isObjectDir(rel string, mode fsx.Mode) bool {
	const objects = "/.git/objects"
	return mode.IsDir() && len(rel) == len(objects+"/00") && fsx.Beneath(rel, objects)
}

// showsAsReal reports whether no layer changes a directory, and nothing in the directory is hidden.
func (s *Scanner) showsAsReal(dir string) bool {
	return s.tree.find(dir) == nil && len(s.tree.lookup.Beneath(dir)) == 0 && !fsx.HoldsAny(dir, s.Hidden)
}

// presentRows returns a row for each file that a copy holds. A file that has changed since it was copied has the zero
// fingerprint.
func presentRows(root Root) (present []copyRow, _ error) {
	listed, _ := readRows(rowsFile(root)) // without rows, no file has a fingerprint
	left, err := readRows(differencesFile(root))
	isKnown := err == nil && listed != nil && fsx.Probe(differencesFile(root)).Exists()
	if err := fsx.RemoveAll(fsx.Disk, differencesFile(root)); err != nil {
		return nil, err
	}
	if !isKnown {
		left, err = differences(root, listed, func(string, fsx.Stat) {})
	}
	present = make([]copyRow, 0, len(listed)+len(left))
	for _, row := range left {
		at, found := slices.BinarySearchFunc(listed, row.Rel, func(c copyRow, rel string) int {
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

// differences walks a copy, and returns a row for each file that is not as listed says. The row of a file that is gone
// has no mode.
func differences(root Root, listed []copyRow, visit func(rel string, st fsx.Stat)) (rows []copyRow, _ error) {
	err := walkCopy(root, func(rel string, st fsx.Stat) {
		visit(rel, st)
		for ; len(listed) > 0 && listed[0].Rel != rel && fsx.Compare(listed[0].Rel, rel) < 0; listed = listed[1:] {
			rows = append(rows, copyRow{Rel: listed[0].Rel})
		}
		var was copyRow
		if len(listed) > 0 && listed[0].Rel == rel {
			was = listed[0]
			listed = listed[1:]
		}
		if was.Mode != st.Mode || was.Ino != st.Ino || was.Ctime != st.Ctime {
			rows = append(rows, copyRow{Rel: rel, Mode: st.Mode, Ino: st.Ino, Ctime: st.Ctime})
		}
	})
	for _, gone := range listed {
		rows = append(rows, copyRow{Rel: gone.Rel})
	}
	return rows, err
}

// fingerprintOf returns the fingerprint of v. A real file that changed in the present tick of the file clock gets the
// zero fingerprint, since the file could change again and keep its ctime.
func fingerprintOf(v *Version, now int64) fingerprint {
	isReal := v.Source.Dir == "" && v.Source.Data == nil && v.Ino != 0
	switch {
	case isReal && changedSince(fsx.Stat{Ctime: v.Ctime}, now):
		return fingerprint{}
	case isReal:
		return fingerprint{int64(v.Ino), v.Size, v.Ctime}
	}
	hash := v.Hash
	if v.Mode.IsLink() {
		hash = fsx.HashBytes([]byte(v.Link))
	}
	return fingerprint{int64(binary.BigEndian.Uint64(hash[:])), int64(binary.BigEndian.Uint64(hash[8:])) | 1, v.Mtime}
}

// compare works out what is to be done for the next entry of the view.
func (r *refresher) compare(rel string, v *Version) {
	for len(r.present) > 0 && r.present[0].Rel != rel && fsx.Compare(r.present[0].Rel, rel) < 0 {
		r.extra = append(r.extra, r.present[0].Rel)
		r.present = r.present[1:]
	}
	var had copyRow
	if len(r.present) > 0 && r.present[0].Rel == rel {
		had = r.present[0]
		r.present = r.present[1:]
	}
	row := copyRow{Rel: rel, From: fingerprintOf(v, r.now)}
	sameMode := had.Mode == v.Mode || v.Mode.IsLink() && had.Mode.IsLink()
	switch {
	case had.From == row.From && row.From != fingerprint{} && sameMode:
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

// open makes the parent directory of rel writable, and notes that the directory's attributes must be set again.
func (r *refresher) open(rel string) error {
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

// clear removes the extra entries from the copy.
func (r *refresher) clear() error {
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

// fill copies the missing entries, and then sets the attributes of the directories.
func (r *refresher) fill(progress func(done, total int)) error {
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
func (r *refresher) note(i int) error {
	row := &r.listing[i]
	st, err := fsx.Disk.Lstat(r.root.Upper + row.Rel)
	row.Mode = st.Mode
	row.Ino = st.Ino
	row.Ctime = st.Ctime
	return err
}

// resetAttrs is setAttrs that also removes the extended attributes which an earlier task gave the directory.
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

// copyLeaf copies anything but a directory to the new path at. Unlike write, it does not check a file on disk against a
// hash.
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
