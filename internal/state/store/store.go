package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/legacy"
	"github.com/ws/ws/overlay"
)

// Store is the state of one project. It holds no open files.
type Store struct {
	State   string // the directory of all projects' state
	Project string
	Layers  overlay.Store

	dir    string
	fs     fsx.FS // of all but the locks and the key; tests crash it
	notify func(message string)
	cached atomic.Pointer[cachedState]
}

// At returns the store of a project. It creates nothing. notify gets what the user should hear of.
func At(state, project string, notify func(message string)) *Store {
	sum := sha256.Sum256([]byte(project))
	dir := state + "/projects/" + hex.EncodeToString(sum[:8])
	layers := overlay.Store{Dir: dir, Project: project, KeepBinary: mayBeOfGit}
	layers.Upgrade = func(old []overlay.Entry) []overlay.Entry {
		return legacy.Upgrade(gitrepo.Around(project, "", nil), old)
	}
	layers.Repository = func() string { return gitrepo.Around(project, "", nil).CommonIn(project) }
	return &Store{State: state, Project: project, Layers: layers, dir: dir, fs: fsx.Disk, notify: notify}
}

// mayBeOfGit reports whether a binary file may be an index or a reftable. The merge needs the old content of those.
func mayBeOfGit(path string) bool {
	return fsx.Base(path) == "index" || fsx.Base(fsx.Parent(path)) == "reftable"
}

// probe returns the zero Stat for what is missing or can't be examined.
func (s *Store) probe(path string) fsx.Stat {
	st, _ := s.fs.Lstat(path)
	return st
}

// list returns what is in a directory; nothing, if that is missing.
func (s *Store) list(dir string) (children []fsx.Child, _ error) {
	names, err := s.fs.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, name := range names {
		st, err := s.fs.Lstat(dir + "/" + name)
		if err != nil {
			return nil, err
		}
		if st.Exists() {
			children = append(children, fsx.Child{Name: name, Stat: st})
		}
	}
	return children, err
}

// Projects returns the path of every project that has state, whether or not it is still there.
func Projects(state string) (roots []string, _ error) {
	dirs, err := fsx.List(state + "/projects")
	for _, dir := range dirs {
		path := state + "/projects/" + dir.Name
		root, _ := fsx.ReadFile(fsx.Disk, path+"/project") // one that is half made has none
		if At(state, string(root), nil).dir == path {
			roots = append(roots, string(root))
		}
	}
	return roots, err
}

// Known reports whether the project has any state.
func (s *Store) Known() bool {
	_, err := os.Lstat(s.dir)
	return !errors.Is(err, fs.ErrNotExist)
}

// Removed reports whether the project's directory is no longer there.
func (s *Store) Removed() bool {
	st, err := fsx.Disk.Lstat(s.Project)
	return err == nil && !st.Exists()
}

// Usable refuses the directories that can't be projects.
func (s *Store) Usable() error {
	isSystem := slices.Contains([]string{"/", "/dev", "/run"}, s.Project)
	if isSystem || fsx.WithinAny(s.Project, []string{"/proc", "/sys", s.State}) {
		return fault.New(fault.Usage, "%s can't be a project", text.Path(s.Project)).
			Next("change to the project's directory, or name it with --project")
	}
	return nil
}

// TrustedHash returns that of the .ws.toml which the user has trusted; "" if there is none.
func (s *Store) TrustedHash() string {
	hash, _ := fsx.ReadFile(s.fs, s.dir+"/trusted")
	return string(hash)
}

// Trust records the hash of the .ws.toml to trust; "" for none.
func (s *Store) Trust(ctx context.Context, hash string) error {
	return s.Update(ctx, func(l *Ledger) error {
		if err := l.Record(trusted{hash}); err != nil {
			return err
		}
		return fsx.WriteFile(s.fs, s.dir+"/trusted", []byte(hash), false)
	})
}

// FirstWarning reports whether the user has yet to be warned about a topic, in any project, and
// notes that they now are.
func (s *Store) FirstWarning(topic string) bool {
	marker := s.State + "/warned-" + topic
	if fsx.Probe(marker).Exists() {
		return false
	}
	_ = fsx.WriteFile(fsx.Disk, marker, nil, false) // at worst it is said again
	return true
}

// CollectionDue reports whether an hour has passed since the last collection of all projects,
// or a minute and the trash is full. If so, it notes that the caller starts one.
func (s *Store) CollectionDue() bool {
	stamp := s.State + "/collected"
	last := fsx.Probe(stamp)
	passed := time.Since(time.Unix(0, last.Mtime))
	if passed < time.Minute || passed < time.Hour && !s.hasFullTrash() {
		return false
	}
	err := fsx.WriteFile(fsx.Disk, stamp, []byte{'\n'}, false)
	return err == nil && last.Exists()
}

// fullTrash is a number of items. Each run leaves one, of some 50 KiB.
const fullTrash = 250

func (s *Store) hasFullTrash() bool {
	names, _ := s.fs.ReadDir(s.dir + "/trash") // there may be none
	return len(names) >= fullTrash
}

// SelfTestDir returns a fresh name for a directory on the state's filesystem.
func (s *Store) SelfTestDir() string { return s.State + "/doctor-" + overlay.NewID() }

// reserve is space set aside so that a discard can be recorded on a full disk.
const reserve = 64 << 10

// freeReserve gives up that space if err is for want of some. It reports whether trying again may help.
func (s *Store) freeReserve(err error) bool {
	return errors.Is(err, syscall.ENOSPC) && s.fs.Remove(s.dir+"/reserve") == nil
}

// create makes the project's state directory appear whole.
func (s *Store) create() error {
	if err := s.Usable(); err != nil {
		return err
	}
	if err := fsx.MkdirAll(s.fs, s.State+"/projects"); err != nil {
		return err
	}
	// WS_HOME may name a directory that has other uses. Then it is enough that what is ours in it is private.
	names, _ := s.fs.ReadDir(s.State)
	if len(names) == 1 {
		if err := s.fs.Chmod(s.State, 0o700); err != nil {
			return err
		}
	}
	dir := s.dir + "." + overlay.NewID()
	defer fsx.RemoveAll(s.fs, dir)
	if err := s.populate(dir); err != nil {
		return err
	}
	err := s.fs.Rename(dir, s.dir, 0)
	if errors.Is(err, fs.ErrExist) {
		return nil // another command was first
	}
	return err
}

// furnish puts in dir what every project's state starts with.
func (s *Store) populate(dir string) error {
	for _, name := range []string{"journal", "layers", "live", "undo", "trash"} {
		if err := fsx.MkdirAll(s.fs, dir+"/"+name); err != nil {
			return err
		}
	}
	if err := fsx.WriteFile(s.fs, dir+"/reserve", make([]byte, reserve), false); err != nil {
		return err
	}
	return fsx.WriteFile(s.fs, dir+"/project", []byte(s.Project), false)
}

func (s *Store) isPopulated() bool { return s.probe(s.dir + "/project").Exists() }

// mend starts afresh where the user has deleted the state, and rm -rf has left what
// was in read-only directories. In live, that would pass for the next run's changes.
func (s *Store) repopulate() error {
	if s.isPopulated() {
		return nil
	}
	if !s.probe(s.journalDir()).Exists() {
		if err := fsx.RemoveAll(s.fs, s.dir+"/live"); err != nil {
			return err
		}
	}
	return s.populate(s.dir)
}

// trash moves a file or directory to where the next collection will delete it.
func (s *Store) trash(path string) error {
	if !s.probe(path).Exists() {
		return nil
	}
	if err := fsx.MkdirAll(s.fs, s.dir+"/trash"); err != nil {
		return err
	}
	return s.fs.Rename(path, s.dir+"/trash/"+overlay.NewID(), 0)
}

// Images is the directory of those that all projects share.
func (s *Store) Images() string { return s.State + "/images" }

// Jobs is the directory of what is known of the project's runs on clusters.
func (s *Store) Jobs() string { return s.dir + "/jobs" }

// Surveys is the directory in which searches of the project keep what they have seen.
func (s *Store) Surveys() string { return s.dir + "/surveys" }

// MountFile returns the file that says where a workspace is mounted. Its server holds a lock on it.
func (s *Store) MountFile(workspace string) string { return s.dir + "/mounts/" + workspace }
