package store

import (
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// Folder is where a workspace keeps what is not a layer:
//
//	lock   held while a command may write, and until its changes are sealed
//	memo   what the last catch-up was made from
//	boot   the one in which the caches were last used
//	warned how its runs were last said to be weaker
//	marks  what the user has viewed and chosen in a review
//	output/  what those of its commands printed that had no terminal to print to
//	images/  what its tasks have written over each image
//	keep/  upper directories; between runs they hold only caches
//	agents/  the private files of each coding agent, as a layer
//	tmp/   the upper directory of /tmp
//	run/   the present run's sockets, work directories, copies and bases
type Folder struct {
	store *Store
	dir   string
}

// Folder returns a workspace's directory, which need not exist.
func (s *Store) Folder(workspace string) Folder { return Folder{s, s.dir + "/live/" + workspace} }

// Place is one of the parts of a Live directory, by how long what is in it lasts.
type Place string

const (
	Keep   Place = "keep"   // as long as the workspace's name is used
	Agents Place = "agents" // likewise
	Tmp    Place = "tmp"    // until the workspace closes
	OneRun Place = "run"
)

// Named returns a name in a place. It is relative, so that it can be stored.
func (p Place) Named(name string) string { return string(p) + "/" + name }

// Path returns where a name from Named is.
func (f Folder) Path(named string) string { return f.dir + "/" + named }

// Dir is all of it.
func (f Folder) Dir() string { return f.dir }

// Control is the socket of the run's sandbox.
func (f Folder) Control() string { return f.Path(OneRun.Named("control")) }

// FlushSocket is that of the ws which passes the user's changes on to the run.
func (f Folder) FlushSocket() string { return f.Path(OneRun.Named("hurry")) }

// Memo is the file in which a catch-up notes what it was made from.
func (f Folder) Memo() string { return f.dir + "/memo" }

// Marks is the file in which a review keeps its place.
func (f Folder) Marks() string { return f.dir + "/marks" }

// IsNews reports whether a warning is another than the one that the workspace was last given.
func (f Folder) IsNews(warning string) bool {
	last, _ := fsx.ReadFile(f.store.fs, f.dir+"/warned")
	if string(last) == warning {
		return false
	}
	_ = fsx.WriteFile(f.store.fs, f.dir+"/warned", []byte(warning), false) // or it is given again
	return true
}

// Note is a file of the present run that says something by being there.
type Note string

const (
	Touched Note = "touched" // the run may be live, so whoever seals it needs the workspace's turn
	MayLag  Note = "behind"  // its view may be Behind
)

// Leave makes a note.
func (f Folder) Leave(n Note) error { return fsx.WriteFile(f.store.fs, f.note(n), nil, false) }

// Has reports whether a note is there.
func (f Folder) Has(n Note) bool { return f.store.probe(f.note(n)).Exists() }

// Drop deletes a note. One that stays only costs some work.
func (f Folder) Drop(n Note) { _ = f.store.fs.Remove(f.note(n)) }

func (f Folder) note(n Note) string { return f.Path(OneRun.Named(string(n))) }

// SeenBases is the directory for the bases that are recorded while a task runs.
func (f Folder) SeenBases() string { return f.Path(OneRun.Named("seen")) }

// Directories is the file that says which directories the project had when the run began.
func (f Folder) Directories() string { return f.Path(OneRun.Named("directories")) }

func (f Folder) run() string      { return f.Path(string(OneRun)) }
func (f Folder) lockFile() string { return f.dir + "/lock" }

// OpenLock opens the lock, without taking it.
func (f Folder) OpenLock() (*fsx.Lock, error) {
	if err := fsx.MkdirAll(f.store.fs, f.dir); err != nil {
		return nil, err
	}
	return fsx.OpenLock(f.lockFile())
}

// InUse reports whether anyone holds the lock.
func (f Folder) InUse() bool { return fsx.Held(f.lockFile()) }

// SuspendedHolder returns a process that holds the lock and is stopped; 0 if none is.
func (f Folder) SuspendedHolder() int {
	lock, err := fsx.OpenLock(f.lockFile())
	if err != nil {
		return 0
	}
	defer lock.Close()
	return lock.SuspendedHolder()
}

// HasRun reports whether the directory of a run is there.
func (f Folder) HasRun() bool { return f.store.probe(f.run()).Exists() }

// BeginRun makes that directory.
func (f Folder) BeginRun() error { return f.store.fs.Make(f.run(), fsx.Dir, "", 0) }

// DeleteRun deletes it now.
func (f Folder) DeleteRun() error { return fsx.RemoveAll(f.store.fs, f.run()) }

// TrashRun leaves it to the next collection.
func (f Folder) TrashRun() error { return f.store.trash(f.run()) }

// Uppers returns the upper directories that are kept between runs.
func (f Folder) Uppers() (dirs []string) {
	names, _ := f.store.fs.ReadDir(f.Path(string(Keep))) // before the first run there are none
	for _, name := range names {
		dirs = append(dirs, f.Path(Keep.Named(name)))
	}
	return dirs
}

// Unapplied returns the directories with what tasks have written that is no change: caches, /tmp and images.
func (f Folder) Unapplied() []string {
	return []string{f.Path(string(Keep)), f.Path(string(Tmp)), fsx.Parent(f.OverImage("any"))}
}

// SetAsideUppers moves them to where only the user deletes them, and returns that directory.
func (f Folder) SetAsideUppers() (string, error) {
	dir := f.store.NewTransaction() + ".unrecorded"
	return dir, f.store.fs.Rename(f.Path(string(Keep)), dir, 0)
}

// TrashTmp leaves the workspace's /tmp to the next collection.
func (f Folder) TrashTmp() error { return f.store.trash(f.Path(string(Tmp))) }

// DeleteTmp deletes it now.
func (f Folder) DeleteTmp() error { return fsx.RemoveAll(f.store.fs, f.Path(string(Tmp))) }

// Trash leaves the whole directory to the next collection.
func (f Folder) Trash() error { return f.store.trash(f.dir) }

// Delete deletes it now, which works on a disk too full for a rename.
func (f Folder) Delete() error { return fsx.RemoveAll(f.store.fs, f.dir) }

// OverImage is the upper directory for an image.
func (f Folder) OverImage(hex string) string { return f.dir + "/images/" + hex }

// TrashOverImage drops that.
func (f Folder) TrashOverImage(hex string) error { return f.store.trash(f.OverImage(hex)) }

// Output is the file for what a command printed.
func (f Folder) Output(name string) string { return f.dir + "/output/" + name }

// KeepOutput makes such a file, and returns its name.
func (f Folder) KeepOutput(start []byte) (name string, _ error) {
	name = overlay.NewID()
	if err := fsx.MkdirAll(f.store.fs, fsx.Parent(f.Output(name))); err != nil {
		return "", err
	}
	return name, fsx.WriteFile(f.store.fs, f.Output(name), start, false)
}
