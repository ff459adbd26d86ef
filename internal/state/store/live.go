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
func (l Folder) Path(named string) string { return l.dir + "/" + named }

// Dir is all of it.
func (l Folder) Dir() string { return l.dir }

// Control is the socket of the run's sandbox.
func (l Folder) Control() string { return l.Path(OneRun.Named("control")) }

// FlushSocket is that of the ws which passes the user's changes on to the run.
func (l Folder) FlushSocket() string { return l.Path(OneRun.Named("hurry")) }

// Memo is the file in which a catch-up notes what it was made from.
func (l Folder) Memo() string { return l.dir + "/memo" }

// Marks is the file in which a review keeps its place.
func (l Folder) Marks() string { return l.dir + "/marks" }

// IsNews reports whether a warning is another than the one that the workspace was last given.
func (l Folder) IsNews(warning string) bool {
	last, _ := fsx.ReadFile(l.store.fs, l.dir+"/warned")
	if string(last) == warning {
		return false
	}
	_ = fsx.WriteFile(l.store.fs, l.dir+"/warned", []byte(warning), false) // or it is given again
	return true
}

// Note is a file of the present run that says something by being there.
type Note string

const (
	Touched Note = "touched" // the run may be live, so whoever seals it needs the workspace's turn
	MayLag  Note = "behind"  // its view may be Behind
)

// Leave makes a note.
func (l Folder) Leave(n Note) error { return fsx.WriteFile(l.store.fs, l.note(n), nil, false) }

// Has reports whether a note is there.
func (l Folder) Has(n Note) bool { return l.store.probe(l.note(n)).Exists() }

// Drop deletes a note. One that stays only costs some work.
func (l Folder) Drop(n Note) { _ = l.store.fs.Remove(l.note(n)) }

func (l Folder) note(n Note) string { return l.Path(OneRun.Named(string(n))) }

// SeenBases is the directory for the bases that are recorded while a task runs.
func (l Folder) SeenBases() string { return l.Path(OneRun.Named("seen")) }

// Directories is the file that says which directories the project had when the run began.
func (l Folder) Directories() string { return l.Path(OneRun.Named("directories")) }

func (l Folder) run() string      { return l.Path(string(OneRun)) }
func (l Folder) lockFile() string { return l.dir + "/lock" }

// OpenLock opens the lock, without taking it.
func (l Folder) OpenLock() (*fsx.Lock, error) {
	if err := fsx.MkdirAll(l.store.fs, l.dir); err != nil {
		return nil, err
	}
	return fsx.OpenLock(l.lockFile())
}

// InUse reports whether anyone holds the lock.
func (l Folder) InUse() bool { return fsx.Held(l.lockFile()) }

// SuspendedHolder returns a process that holds the lock and is stopped; 0 if none is.
func (l Folder) SuspendedHolder() int {
	lock, err := fsx.OpenLock(l.lockFile())
	if err != nil {
		return 0
	}
	defer lock.Close()
	return lock.SuspendedHolder()
}

// HasRun reports whether the directory of a run is there.
func (l Folder) HasRun() bool { return l.store.probe(l.run()).Exists() }

// BeginRun makes that directory.
func (l Folder) BeginRun() error { return l.store.fs.Make(l.run(), fsx.Dir, "", 0) }

// DeleteRun deletes it now.
func (l Folder) DeleteRun() error { return fsx.RemoveAll(l.store.fs, l.run()) }

// TrashRun leaves it to the next collection.
func (l Folder) TrashRun() error { return l.store.trash(l.run()) }

// Uppers returns the upper directories that are kept between runs.
func (l Folder) Uppers() (dirs []string) {
	names, _ := l.store.fs.ReadDir(l.Path(string(Keep))) // before the first run there are none
	for _, name := range names {
		dirs = append(dirs, l.Path(Keep.Named(name)))
	}
	return dirs
}

// Unapplied returns the directories with what tasks have written that is no change: caches, /tmp and images.
func (l Folder) Unapplied() []string {
	return []string{l.Path(string(Keep)), l.Path(string(Tmp)), fsx.Parent(l.OverImage("any"))}
}

// SetAsideUppers moves them to where only the user deletes them, and returns that directory.
func (l Folder) SetAsideUppers() (string, error) {
	dir := l.store.NewTransaction() + ".unrecorded"
	return dir, l.store.fs.Rename(l.Path(string(Keep)), dir, 0)
}

// TrashTmp leaves the workspace's /tmp to the next collection.
func (l Folder) TrashTmp() error { return l.store.trash(l.Path(string(Tmp))) }

// DeleteTmp deletes it now.
func (l Folder) DeleteTmp() error { return fsx.RemoveAll(l.store.fs, l.Path(string(Tmp))) }

// Trash leaves the whole directory to the next collection.
func (l Folder) Trash() error { return l.store.trash(l.dir) }

// Delete deletes it now, which works on a disk too full for a rename.
func (l Folder) Delete() error { return fsx.RemoveAll(l.store.fs, l.dir) }

// OverImage is the upper directory for an image.
func (l Folder) OverImage(hex string) string { return l.dir + "/images/" + hex }

// TrashOverImage drops that.
func (l Folder) TrashOverImage(hex string) error { return l.store.trash(l.OverImage(hex)) }

// Output is the file for what a command printed.
func (l Folder) Output(name string) string { return l.dir + "/output/" + name }

// KeepOutput makes such a file, and returns its name.
func (l Folder) KeepOutput(start []byte) (name string, _ error) {
	name = overlay.NewID()
	if err := fsx.MkdirAll(l.store.fs, fsx.Parent(l.Output(name))); err != nil {
		return "", err
	}
	return name, fsx.WriteFile(l.store.fs, l.Output(name), start, false)
}
