package store

import (
	"crypto/sha256"
	"encoding/hex"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
	"strconv"
)

// Folder is the directory in which a workspace keeps everything that is not a layer:
//
//	lock        the run lock: held while a command may write, and until its changes are sealed
//	memo        what the last catch-up was made from
//	boot        the Boot in which the caches were last used
//	warned      the last warning that its runs are less confined than usual
//	marks       what the user has viewed and chosen in a review
//	output/     the output of commands that had no terminal to print to
//	terminals/  the sockets and the output of detached commands
//	images/     what its tasks have written over each image
//	keep/       upper directories; between runs they hold only caches
//	agents/     the private files of each coding agent, as a layer
//	tmp/        the upper directory of /tmp
//	run/        the present run's sockets, work directories, copies and bases
type Folder struct {
	store *Store
	dir   string
}

// Folder returns a workspace's folder, which need not exist.
func (s *Store) Folder(workspace string) Folder { return Folder{s, s.dir + "/live/" + workspace} }

// Place is a subdirectory of a Folder. Places differ in how long their content lasts.
type Place string

const (
	Keep   Place = "keep"   // lasts as long as the workspace's name is in use
	Agents Place = "agents" // lasts as long as Keep
	Tmp    Place = "tmp"    // lasts until the workspace closes
	OneRun Place = "run"    // lasts for one run
)

// Named returns the path of a name in the place. The path is relative to the Folder, so that it can be stored.
func (p Place) Named(name string) string { return string(p) + "/" + name }

// UpperName returns the name of the upper directory for the real directory dir. empty is as in Root.
func UpperName(dir string, empty bool) string {
	sum := sha256.Sum256([]byte(dir + strconv.FormatBool(empty)))
	return hex.EncodeToString(sum[:6])
}

// Path returns the absolute path for a result of Place.Named.
func (f Folder) Path(named string) string { return f.dir + "/" + named }

// Dir returns the path of the folder itself.
func (f Folder) Dir() string { return f.dir }

// Control returns the path of the socket through which commands reach the run's sandbox.
func (f Folder) Control() string { return f.Path(OneRun.Named("control")) }

// FlushSocket returns the path of the socket on which the follower is asked to pass the user's changes on to the run at
// once.
func (f Folder) FlushSocket() string { return f.Path(OneRun.Named("hurry")) }

// Memo returns the path of the file in which a catch-up notes what it was made from.
func (f Folder) Memo() string { return f.dir + "/memo" }

// Marks returns the path of the file that holds what the user has viewed and chosen in a review.
func (f Folder) Marks() string { return f.dir + "/marks" }

// IsNews reports whether a warning differs from the last one given for this workspace, and remembers the new one.
func (f Folder) IsNews(warning string) bool {
	last, _ := fsx.ReadFile(f.store.fs, f.dir+"/warned")
	if string(last) == warning {
		return false
	}
	_ = fsx.WriteFile(f.store.fs, f.dir+"/warned", []byte(warning), false) // at worst it is given again
	return true
}

// Note is an empty file in the run's directory, whose presence is a flag that other processes can test cheaply.
type Note string

const (
	Touched Note = "touched" // the run may have a listing, so sealing it needs the workspace lock
	MayLag  Note = "behind"  // the run may be Behind
)

// Leave creates a note.
func (f Folder) Leave(n Note) error { return fsx.WriteFile(f.store.fs, f.note(n), nil, false) }

// Has reports whether a note exists.
func (f Folder) Has(n Note) bool { return f.store.probe(f.note(n)).Exists() }

// Drop deletes a note. It ignores failure, since a note that stays only costs some work.
func (f Folder) Drop(n Note) { _ = f.store.fs.Remove(f.note(n)) }

func (f Folder) note(n Note) string { return f.Path(OneRun.Named(string(n))) }

// SeenBases returns the directory for the bases that are recorded while a task runs.
func (f Folder) SeenBases() string { return f.Path(OneRun.Named("seen")) }

// Directories returns the path of the file that says which directories the project had when the run began.
func (f Folder) Directories() string { return f.Path(OneRun.Named("directories")) }

func (f Folder) run() string      { return f.Path(string(OneRun)) }
func (f Folder) lockFile() string { return f.dir + "/lock" }

// OpenLock opens the run lock without taking it, and creates the folder if it is missing.
func (f Folder) OpenLock() (*fsx.Lock, error) {
	if err := fsx.MkdirAll(f.store.fs, f.dir); err != nil {
		return nil, err
	}
	return fsx.OpenLock(f.lockFile())
}

// InUse reports whether any process holds the run lock.
func (f Folder) InUse() bool { return fsx.Held(f.lockFile()) }

// SuspendedHolder returns the ID of a stopped process that holds the run lock, or 0 if there is none.
func (f Folder) SuspendedHolder() int {
	lock, err := fsx.OpenLock(f.lockFile())
	if err != nil {
		return 0
	}
	defer lock.Close()
	return lock.SuspendedHolder()
}

// HasRun reports whether the run's directory exists.
func (f Folder) HasRun() bool { return f.store.probe(f.run()).Exists() }

// BeginRun creates the run's directory.
func (f Folder) BeginRun() error { return f.store.fs.Make(f.run(), fsx.Dir, "", 0) }

// DeleteRun deletes the run's directory at once.
func (f Folder) DeleteRun() error { return fsx.RemoveAll(f.store.fs, f.run()) }

// TrashRun moves the run's directory to the trash, which the next collection empties.
func (f Folder) TrashRun() error { return f.store.trash(f.run()) }

// Uppers returns the upper directories that are kept between runs.
func (f Folder) Uppers() (dirs []string) {
	names, _ := f.store.fs.ReadDir(f.Path(string(Keep))) // before the first run there are none
	for _, name := range names {
		dirs = append(dirs, f.Path(Keep.Named(name)))
	}
	return dirs
}

// Unapplied returns the directories in which the workspace keeps writes that are not pending changes: those to tool
// caches, to /tmp, and to the root filesystem of an --image.
func (f Folder) Unapplied() []string {
	return []string{f.Path(string(Keep)), f.Path(string(Tmp)), fsx.Parent(f.OverImage("any"))}
}

// SetAsideUppers moves the kept upper directories to a directory that only the user deletes, and returns its path.
func (f Folder) SetAsideUppers() (string, error) {
	dir := f.store.NewTransaction() + ".unrecorded"
	return dir, f.store.fs.Rename(f.Path(string(Keep)), dir, 0)
}

// TrashTmp moves the workspace's /tmp to the trash.
func (f Folder) TrashTmp() error { return f.store.trash(f.Path(string(Tmp))) }

// DeleteTmp deletes the workspace's /tmp at once.
func (f Folder) DeleteTmp() error { return fsx.RemoveAll(f.store.fs, f.Path(string(Tmp))) }

// Trash moves the whole folder to the trash.
func (f Folder) Trash() error { return f.store.trash(f.dir) }

// Delete deletes the whole folder at once. Unlike Trash, it works on a disk that is too full for a rename.
func (f Folder) Delete() error { return fsx.RemoveAll(f.store.fs, f.dir) }

// OverImage returns the upper directory for the image whose digest is hex.
func (f Folder) OverImage(hex string) string { return f.dir + "/images/" + hex }

// TrashOverImage moves the upper directory for an image to the trash.
func (f Folder) TrashOverImage(hex string) error { return f.store.trash(f.OverImage(hex)) }

// Output returns the path of a file that KeepOutput has made.
func (f Folder) Output(name string) string { return f.dir + "/output/" + name }

// KeepOutput makes a file for a command's output, with start as its first content. It returns the name to give to
// Output.
func (f Folder) KeepOutput(start []byte) (name string, _ error) {
	name = overlay.NewID()
	if err := fsx.MkdirAll(f.store.fs, fsx.Parent(f.Output(name))); err != nil {
		return "", err
	}
	return name, fsx.WriteFile(f.store.fs, f.Output(name), start, false)
}

// Terminals returns the directory in which package detached keeps the workspace's detached commands.
func (f Folder) Terminals() string { return f.dir + "/terminals" }

// Summary returns the path of the file that caches the workspace's line in a listing.
func (f Folder) Summary() string { return f.dir + "/summary" }

// MoveTo gives the folder's contents to another workspace, whose own folder is dropped.
func (f Folder) MoveTo(other Folder) error {
	if err := other.Trash(); err != nil || !f.store.probe(f.dir).Exists() {
		return err
	}
	return f.store.fs.Rename(f.dir, other.dir, 0)
}
