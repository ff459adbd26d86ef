package gitdir

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// Tree is the files that a repository is read from, by their real paths.
type Tree interface {
	// File returns what is at a path.
	File(path string) (overlay.Version, error)
	// Names returns what is in a directory.
	Names(dir string) []string
}

// Disk is the Tree of the real files. Disk reads each file once and remembers the result, so a plan is made against the
// same values that the merge checked. A second read could find a commit that the user has made since, and the plan
// would overwrite that commit without a conflict.
type Disk struct {
	files map[string]overlay.Version
	stats map[string]fsx.Stat
}

// NewDisk returns a Disk that has read nothing yet.
func NewDisk() *Disk {
	return &Disk{files: map[string]overlay.Version{}, stats: map[string]fsx.Stat{}}
}

// File reads a real file, or returns what the first call read.
func (d *Disk) File(path string) (overlay.Version, error) {
	if v, isRead := d.files[path]; isRead {
		return v, nil
	}
	v, st, err := readWhole(path)
	if err == nil {
		d.files[path] = v
		d.stats[path] = st
	}
	return v, err
}

// Names lists a real directory.
func (d *Disk) Names(dir string) []string {
	names, _ := fsx.Disk.ReadDir(dir) // git finds nothing there either
	return names
}

// isOutdated reports whether a file has changed since Disk read it. If so, the next call of File reads the file again.
func (d *Disk) isOutdated(path string) bool {
	st, isRead := d.stats[path]
	if !isRead || fsx.Probe(path) == st {
		return false
	}
	delete(d.files, path)
	delete(d.stats, path)
	return true
}

// largestFile bounds what is read into memory. A task can make a file of any size.
const largestFile = 1 << 30

// readWhole returns a real file with its content in memory, since git may replace it at any moment.
func readWhole(path string) (overlay.Version, fsx.Stat, error) {
	for {
		st, err := fsx.Disk.Lstat(path)
		if err != nil || !st.IsRegular() || st.Size > largestFile {
			v, failure := overlay.Describe(fsx.Source{Rel: path}, st)
			return v, st, cmp.Or(err, failure)
		}
		data, err := fsx.ReadFile(fsx.Disk, path)
		if now := fsx.Probe(path); now.Ino != st.Ino || now.Ctime != st.Ctime {
			continue
		}
		v := overlay.WithData(st.Mode, data)
		v.Ino = st.Ino
		v.Ctime = st.Ctime
		v.Mtime = st.Mtime
		return v, st, err
	}
}

// Layered is the Tree of the files that some layers hold, given as entries sorted by path.
type Layered []overlay.Entry

// File returns the After of the entry at a path.
func (l Layered) File(path string) (overlay.Version, error) {
	if e := overlay.Find(l, path); e != nil {
		return e.After, nil
	}
	return overlay.Version{}, nil
}

// Names lists the files that the entries leave in a directory.
func (l Layered) Names(dir string) (names []string) {
	for _, e := range overlay.Beneath(l, dir) {
		if name, _, _ := strings.Cut(e.Path[len(dir)+1:], "/"); e.After.Mode.Exists() {
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

// Lookup is a Tree whose files can be read by path, but whose directories can't be listed.
type Lookup func(path string) overlay.Version

// File calls the function.
func (l Lookup) File(path string) (overlay.Version, error) { return l(path), nil }

// Names returns nothing.
func (l Lookup) Names(string) []string { return nil }

// errUnknown means that nobody can tell what a file held.
var errUnknown = errors.New("it is not known what the file held")

// readFile returns the content of a regular file; nothing if there is none at the path.
func readFile(tree Tree, path string) ([]byte, error) {
	v, err := tree.File(path)
	switch {
	case err != nil:
		return nil, err
	case v.Unknown || v.Size > largestFile:
		return nil, errUnknown
	case !v.Mode.IsRegular():
		return nil, nil
	}
	return v.Read()
}

// walk visits all that is beneath a directory, each directory before what is in it.
func walk(tree Tree, dir string, visit func(path string, v overlay.Version)) error {
	for _, name := range tree.Names(dir) {
		v, err := tree.File(dir + "/" + name)
		if err != nil {
			return err
		}
		visit(dir+"/"+name, v)
		if !v.Mode.IsDir() {
			continue
		}
		if err := walk(tree, dir+"/"+name, visit); err != nil {
			return err
		}
	}
	return nil
}
