package fsx

import (
	"cmp"
	"errors"
	"io/fs"
	"runtime"
	"sync"
)

// Child is one entry of a directory.
type Child struct {
	Name string
	Stat
}

// Walk visits what is beneath dir in Compare order, and enters the directories
// for which visit returns true. A directory that can't be listed doesn't end
// the walk; the first such error is returned.
func Walk(dir string, visit func(path string, st Stat) bool) error {
	children, err := List(dir)
	for _, child := range children {
		path := dir + "/" + child.Name
		if visit(path, child.Stat) && child.IsDir() {
			if failed := Walk(path, visit); err == nil {
				err = failed
			}
		}
	}
	return err
}

// WalkAhead is Walk that lists directories on all cores before it visits any. It
// enters those for which enter returns true, which it may ask from any goroutine.
func WalkAhead(dir string, enter func(path string) bool, visit func(path string, st Stat)) error {
	top := &listedDir{}
	var helpers sync.WaitGroup
	top.fill(dir, enter, &helpers, make(chan struct{}, runtime.GOMAXPROCS(0)))
	helpers.Wait()
	return top.visit(dir, visit)
}

type listedDir struct {
	children []Child
	below    map[string]*listedDir // by name
	err      error
}

// fill lists a tree, and hands a directory to a new goroutine whenever busy has room for one.
func (d *listedDir) fill(dir string, enter func(string) bool, helpers *sync.WaitGroup, busy chan struct{}) {
	d.children, d.err = List(dir)
	d.below = map[string]*listedDir{}
	for _, child := range d.children {
		if !child.IsDir() || !enter(dir+"/"+child.Name) {
			continue
		}
		below := &listedDir{}
		d.below[child.Name] = below
		select {
		case busy <- struct{}{}:
			helpers.Go(func() {
				below.fill(dir+"/"+child.Name, enter, helpers, busy)
				<-busy
			})
		default:
			below.fill(dir+"/"+child.Name, enter, helpers, busy)
		}
	}
}

func (d *listedDir) visit(dir string, visit func(path string, st Stat)) error {
	err := d.err
	for _, child := range d.children {
		path := dir + "/" + child.Name
		visit(path, child.Stat)
		if below := d.below[child.Name]; below != nil {
			err = cmp.Or(err, below.visit(path, visit))
		}
	}
	return err
}

// Usage is the space taken by what is beneath dir.
func Usage(dir string) (bytes int64) {
	_ = Walk(dir, func(_ string, st Stat) bool { // an estimate is all that is wanted
		bytes += st.Used
		return true
	})
	return bytes
}

// MkdirAll creates a private directory and its parents.
func MkdirAll(fsys FS, path string) error {
	err := fsys.Make(path, Dir, "", 0)
	if errors.Is(err, fs.ErrNotExist) {
		err = MkdirAll(fsys, Parent(path))
		if err == nil {
			err = fsys.Make(path, Dir, "", 0)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// RemoveAll deletes a tree, read-only directories too. It enters no mount point.
func RemoveAll(fsys FS, path string) error {
	err := fsys.Remove(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !errors.Is(err, fs.ErrExist) { // ENOTEMPTY; a mount point gives EBUSY
		return err
	}
	_ = fsys.Chmod(path, 0o700) // if it matters, removing the first entry says so
	names, err := fsys.ReadDir(path)
	for _, name := range names {
		if failed := RemoveAll(fsys, path+"/"+name); err == nil {
			err = failed
		}
	}
	if err == nil {
		err = fsys.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
