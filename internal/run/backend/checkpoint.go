//go:build linux

package backend

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

const listingPrefix = "listing-"

// load gives the scanner the stored bases, and the run's listing if it has one.
func (a *Active) load() error {
	a.loadSeenBases()
	if !a.run.HasListing() || a.scanner.Listing != nil {
		return nil
	}
	data, err := fsx.ReadFile(fsx.Disk, a.workspace.Folder().Path(a.run.Listing))
	if err == nil {
		a.scanner.Listing, err = overlay.DecodeListing(data)
	}
	if err != nil {
		return fmt.Errorf("the list of the task's files: %w", err)
	}
	return nil
}

// Scan finds what has been written since the last checkpoint. Only a scan of a paused view can be sealed. torn means
// that the machine has gone down since, so that the listing may be lost. skip is as for Scanner.Scan.
func (a *Active) Scan(torn bool, skip func(dir string) bool) (overlay.Scan, error) {
	if err := a.load(); err != nil && !torn {
		return overlay.Scan{}, err
	}
	scan, err := a.scanner.Scan(skip)
	return a.withoutOwnWrites(scan), err
}

// BeingSaved returns the files that a program of the task seems to be half-way through saving: the program has the file
// open for writing, and the file is shorter than the version that the view had. As in Scan.Files, the result maps each
// path in the view to the file that holds it.
func (a *Active) BeingSaved(scan overlay.Scan) map[string]string {
	return a.StillOpen(scan.Shrunk(a.scanner))
}

// StillOpen returns those of some files, outside git's directories, that a program of the task has open for writing.
func (a *Active) StillOpen(files map[string]string) map[string]string {
	saving := map[string]string{}
	for _, path := range openForWriting(files) {
		mayBeWritten := a.open.useOf(path, fsx.Probe(files[path]), true) >= appended
		if mayBeWritten && a.workspace.Project.Repo().Owner(path, false) == "" {
			saving[path] = files[path]
		}
	}
	return saving
}

// openWithin returns the files at or beneath a path of the view that the task has open for writing, sorted.
func (a *Active) openWithin(path string) []string {
	upper := a.written(path) // an overlay copies a file there when the file is opened for writing
	files := map[string]string{}
	note := func(file string, st fsx.Stat) bool {
		if st.IsRegular() {
			files[path+file[len(upper):]] = file
		}
		return st.IsDir()
	}
	if note(upper, fsx.Probe(upper)) {
		_ = fsx.Walk(upper, note) // what can't be listed can't be deleted either
	}
	return slices.Sorted(maps.Keys(a.StillOpen(files)))
}

// openForWriting returns the keys of files whose file some process can write to without opening it again. files maps a
// path in the view to the file that holds it.
func openForWriting(files map[string]string) (paths []string) {
	writers := inuse.Writers(slices.Collect(maps.Values(files)))
	for path, file := range files {
		if writers[file] != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// KeepListing stores a listing, and returns its name for the run's record. The listing that the record names at present
// stays, for a reader who has just read that record. Older listings are deleted.
func (a *Active) KeepListing(listing overlay.Listing) (string, error) {
	folder := a.workspace.Folder()
	names, _ := fsx.Disk.ReadDir(folder.Path(string(store.OneRun))) // the write below reports any error
	for _, name := range names {
		if old := store.OneRun.Named(name); strings.HasPrefix(name, listingPrefix) && old != a.run.Listing {
			_ = fsx.Disk.Remove(folder.Path(old)) // or else the listing is deleted with the run
		}
	}
	name := store.OneRun.Named(listingPrefix + overlay.NewID())
	return name, fsx.WriteFile(fsx.Disk, folder.Path(name), listing.Encode(), false)
}

// Drain empties the upper directories of a run that has a listing and has ended. Only the caches stay.
func (a *Active) Drain() error {
	if err := a.putAgentFilesAway(); err != nil {
		return err
	}
	return a.scanner.Drain(a.workspace.Folder().Path(store.OneRun.Named("drained")))
}

// Hides reports whether the real entry at path is kept from the task.
func (a *Active) Hides(path string) bool { return a.scanner.Hides(path) }

// Roots opens the view's roots from outside the sandbox. open must return the top directory of the overlay at a path.
func (a *Active) Roots(open func(path string) (*os.File, error)) (*fsx.Roots, error) {
	roots := &fsx.Roots{}
	for _, root := range a.scanner.Roots {
		var dir *os.File
		var err error
		if root.Copied {
			dir, err = os.OpenFile(root.Upper, unix.O_PATH|unix.O_DIRECTORY, 0)
		} else {
			dir, err = open(root.Path)
		}
		if err != nil {
			roots.Close()
			return nil, err
		}
		roots.Add(root.Path, dir)
	}
	return roots, nil
}

// IsOutdated reports whether the run may have a later listing than the one that the view was opened with.
func (a *Active) IsOutdated() bool {
	folder := a.workspace.Folder()
	return folder.Has(store.Touched) && fsx.Probe(folder.Path(string(store.OneRun))).Mtime >= a.opened
}

// Reopened returns the view as h, a later head of the same run, describes it. The result has the same Recorder.
func (a *Active) Reopened(h *store.Head) *Active {
	later := Open(a.workspace, h)
	if a.recorder != nil {
		later.UseRecorder(a.recorder)
	}
	return later
}
