package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/legacy"
	"github.com/ws/ws/overlay"
)

// Store is the state of one project. It holds no open files, so it need not be closed.
type Store struct {
	State   string // the directory of all projects' state
	Project string // the project's root
	Layers  overlay.Store

	dir    string // this project's directory in State
	fs     fsx.FS // used for all but the locks and the key, so that tests can simulate crashes
	notify func(message string)
	cached atomic.Pointer[cachedState]
	// replaced is the size of the layers that this process has made garbage of since it last started a collection.
	replaced atomic.Int64
}

// At returns the store of a project in the state directory state. It creates nothing. notify is called with messages
// for the user.
func At(state, project string, notify func(message string)) *Store {
	sum := sha256.Sum256([]byte(project))
	dir := state + "/projects/" + hex.EncodeToString(sum[:8])
	layers := overlay.Store{Dir: dir, Project: project, KeepBinary: mayBeOfGit}
	layers.Upgrade = func(old []overlay.Entry) []overlay.Entry {
		return legacy.Upgrade(gitrepo.Around(project, "", nil), old)
	}
	layers.Moves = sync.OnceValue(func() []overlay.Move { return readMoves(dir) })
	layers.Repository = func() string { return gitrepo.Around(project, "", nil).CommonIn(project) }
	return &Store{State: state, Project: project, Layers: layers, dir: dir, fs: fsx.Disk, notify: notify}
}

// mayBeOfGit reports whether a binary file may be git's index or a reftable, whose old content a merge needs.
func mayBeOfGit(path string) bool {
	return fsx.Base(path) == "index" || fsx.Base(fsx.Parent(path)) == "reftable"
}

// probe returns the zero Stat for what is missing or can't be examined.
func (s *Store) probe(path string) fsx.Stat {
	st, _ := s.fs.Lstat(path)
	return st
}

// list returns a directory's entries. A missing directory has none.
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
		root, _ := fsx.ReadFile(fsx.Disk, path+"/project") // a half-made directory lacks this file
		if At(state, string(root), nil).dir != path {
			root = []byte(readMoving(path).Project)
		}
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

// Removed reports whether the project's directory has been deleted or moved.
func (s *Store) Removed() bool {
	st, err := fsx.Disk.Lstat(s.Project)
	return err == nil && !st.Exists()
}

// Usable returns an error if the project's directory is one that can't be a project, such as / or the state directory.
func (s *Store) Usable() error {
	isSystem := slices.Contains([]string{"/", "/dev", "/run"}, s.Project)
	if isSystem || fsx.WithinAny(s.Project, []string{"/proc", "/sys", s.State}) {
		return fault.New(fault.Usage, "%s can't be a project", text.Path(s.Project)).
			Next("change to the project's directory, or name it with --project")
	}
	return nil
}

// TrustedHash returns the hash of the .ws.toml that the user has trusted, or "" if there is none.
func (s *Store) TrustedHash() string {
	hash, _ := fsx.ReadFile(s.fs, s.dir+"/trusted")
	return string(hash)
}

// Trust records the hash of the .ws.toml that the user trusts. An empty hash revokes the trust.
func (s *Store) Trust(ctx context.Context, hash string) error {
	return s.Update(ctx, func(l *Ledger) error {
		if err := l.Record(trusted{hash}); err != nil {
			return err
		}
		return fsx.WriteFile(s.fs, s.dir+"/trusted", []byte(hash), false)
	})
}

// FirstWarning reports whether the user has not yet been warned about a topic, in any project. It notes the topic, so
// that later calls report false.
func (s *Store) FirstWarning(topic string) bool {
	marker := s.State + "/warned-" + topic
	if fsx.Probe(marker).Exists() {
		return false
	}
	_ = fsx.WriteFile(fsx.Disk, marker, nil, false) // at worst it is said again
	return true
}

// SelfTestDir returns a fresh name for a directory on the state's filesystem.
func (s *Store) SelfTestDir() string { return s.State + "/doctor-" + overlay.NewID() }

// reserve is the size of a file that sets space aside, so that a discard can be recorded on a full disk.
const reserve = 64 << 10

// freeReserve deletes the reserve if err says that the disk is full. It reports whether trying again may help.
func (s *Store) freeReserve(err error) bool {
	return errors.Is(err, syscall.ENOSPC) && s.fs.Remove(s.dir+"/reserve") == nil
}

// create makes the project's state directory under another name and renames it, so that nobody sees it half made.
func (s *Store) create() error {
	if err := s.Usable(); err != nil {
		return err
	}
	if err := fsx.MkdirAll(s.fs, s.State+"/projects"); err != nil {
		return err
	}
	// Make the state directory private only if it holds nothing else. WS_HOME may name a directory that has other uses,
	// and then it is enough that ws's own entries are private.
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

// populate puts in dir what every project's state starts with.
func (s *Store) populate(dir string) error {
	for _, name := range []string{"journal", "layers", "live", "undo", "trash"} {
		if err := fsx.MkdirAll(s.fs, dir+"/"+name); err != nil {
			return err
		}
	}
	if err := fsx.WriteFile(s.fs, dir+"/reserve", make([]byte, reserve), false); err != nil {
		return err
	}
	if err := fsx.WriteFile(s.fs, dir+"/identity", identityOf(s.Project).encode(), false); err != nil {
		return err
	}
	return fsx.WriteFile(s.fs, dir+"/project", []byte(s.Project), false)
}

// isPopulated reports whether the state's directory is whole, and names this project. After a move that was
// interrupted, it still names the old path.
func (s *Store) isPopulated() bool {
	root, _ := fsx.ReadFile(s.fs, s.dir+"/project")
	return string(root) == s.Project
}

// repopulate starts afresh if the user has deleted the state, and rm -rf has left behind the files in read-only
// directories. In a workspace's folder, such files would pass for the next run's changes.
func (s *Store) repopulate() error {
	if s.isPopulated() {
		return nil
	}
	if !s.probe(s.JournalDir()).Exists() {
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

// Images returns the directory of the unpacked images, which all projects share.
func (s *Store) Images() string { return s.State + "/images" }

// Jobs returns the directory that holds what is known about the project's runs on clusters.
func (s *Store) Jobs() string { return s.dir + "/jobs" }

// Surveys returns the directory in which package survey remembers where it found the files to hide from tasks.
func (s *Store) Surveys() string { return s.dir + "/surveys" }

// MountFile returns the path of the file that says where a workspace is mounted. The mount's server holds a lock on
// that file.
func (s *Store) MountFile(workspace string) string { return s.dir + "/mounts/" + workspace }
