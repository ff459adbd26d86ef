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

// Walk visits the entries beneath dir in the order of Compare, and enters each directory for which visit returns true.
// A directory that can't be listed does not end the walk. Walk returns the first such error.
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

// WalkAhead is like Walk, but lists all directories in parallel before it visits any entry. It enters the directories
// for which enter returns true, and may call enter from any goroutine.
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

// fill lists a tree. It hands a subdirectory to a new goroutine whenever the channel busy has room.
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

// Usage returns the disk space taken by the entries beneath dir.
func Usage(dir string) (bytes int64) {
	_ = Walk(dir, func(_ string, st Stat) bool { // an estimate is all that is wanted
		bytes += st.Used
		return true
	})
	return bytes
}

// Reclaimable returns the disk space that deleting dir would free. Unlike Usage, it counts a file with several names
// once, and only if all of them are beneath dir.
func Reclaimable(dir string) (bytes int64) {
	names := map[uint64]uint32{}
	_ = Walk(dir, func(_ string, st Stat) bool { // an estimate is all that is wanted
		names[st.Ino]++
		if st.IsDir() || names[st.Ino] == st.Links {
			bytes += st.Used
		}
		return true
	})
	return bytes
}

// MkdirAll creates a directory and any missing parents, all with mode 0700.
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

// RemoveAll deletes a tree, including its read-only directories. It does not enter a mount point.
func RemoveAll(fsys FS, path string) error {
	err := fsys.Remove(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !errors.Is(err, fs.ErrExist) { // ENOTEMPTY; a mount point gives EBUSY
		return err
	}
	_ = fsys.Chmod(path, 0o700) // if this fails and matters, removing the first entry fails too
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
