package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// A project's state is found by the project's path, and its manifests hold absolute paths. So when the project moves,
// its state must follow. The state also notes which directory it belongs to, by the inode and birth time of the project
// and of its .git. That finds the state of a project that has moved, and tells when a path holds another project.
//
// A move can be interrupted anywhere, and the project may have moved again by the next command. So MoveTo first writes
// the file "moving", and parks the layers' files where they belong to neither path. Renaming the state's directory is
// what decides the move. FinishMove then puts the files back for whichever path the state has, and deletes "moving".

// identity names a project's directory and its .git, each as "INODE BIRTH". A part that is unknown is "".
type identity [2]string

func identityOf(root string) (id identity) {
	for i, path := range []string{root, root + "/.git"} {
		if st := fsx.Probe(path); st.IsDir() && st.Btime != 0 && fsx.KeepsInodes(path) {
			id[i] = fmt.Sprint(st.Ino, st.Btime)
		}
	}
	return id
}

func (id identity) encode() []byte { return []byte(id[0] + "\n" + id[1]) }

func (id identity) matches(other identity) bool {
	return id[0] != "" && id[0] == other[0] || id[1] != "" && id[1] == other[1]
}

func (s *Store) identity() (id identity) {
	data, _ := fsx.ReadFile(fsx.Disk, s.dir+"/identity") // an older ws wrote none
	id[0], id[1], _ = strings.Cut(string(data), "\n")
	return id
}

// IsAnothers reports whether the state was made for another directory than the one that is at the project's path now.
// If not, it notes that directory's present identity.
func (s *Store) IsAnothers() bool {
	noted, now := s.identity(), identityOf(s.Project)
	if noted == now || now[0] == "" || !s.isPopulated() {
		return false
	}
	if noted[0] != "" && !noted.matches(now) {
		return true
	}
	_ = fsx.ReplaceFile(s.dir+"/identity", now.encode(), 0o600, false) // or the next command does
	return false
}

// MovedFrom returns the path at which the project's directory has state; "" if there is none.
func (s *Store) MovedFrom() string {
	now := identityOf(s.Project)
	roots, _ := Projects(s.State) // then no state is found
	for _, root := range roots {
		// A bind mount shows one directory at two paths, and each keeps its own state.
		if At(s.State, root, nil).identity().matches(now) && !identityOf(root).matches(now) {
			return root
		}
	}
	return ""
}

// readMoves returns the moves that the state in dir has been through.
func readMoves(dir string) (moves []overlay.Move) {
	data, _ := fsx.ReadFile(fsx.Disk, dir+"/moved") // most projects have never moved
	_ = json.Unmarshal(data, &moves)
	return moves
}

// moving describes a move that has begun.
type moving struct {
	Project text.Raw       `json:"project"` // the new path
	Moves   []overlay.Move `json:"moves"`   // all the earlier moves, and then this one
}

func readMoving(dir string) (m moving) {
	data, _ := fsx.ReadFile(fsx.Disk, dir+"/moving") // then no move has begun
	_ = json.Unmarshal(data, &m)
	return m
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return fsx.ReplaceFile(path, data, 0o600, true)
}

// MoveTo makes this the state of another project, which has none. m names the directory that has moved. No workspace
// may have a run. With isSameProject, the state is noted as that of the directory at the other project's path.
func (s *Store) MoveTo(ctx context.Context, to *Store, m overlay.Move, isSameProject bool) error {
	err := s.holding(ctx, layersLock(fsx.Exclusive), func() error {
		if to.Known() {
			return fmt.Errorf("%s has state already", text.Path(to.Project))
		}
		return s.Update(ctx, func(l *Ledger) error {
			for name, h := range l.folded.Heads {
				if h.HasRun() || fsx.Held(s.MountFile(name)) {
					return fault.New(fault.Running, "workspace %q is still in use at %s", name, text.Path(s.Project)).
						Next("end that with ws kill or ws unmount, given -w %s --project %s", name,
							text.ShellWord(s.Project))
				}
			}
			if err := s.park(to.Project, m); err != nil {
				return err
			}
			if isSameProject {
				_ = fsx.ReplaceFile(s.dir+"/identity", identityOf(to.Project).encode(), 0o600, false) // see IsAnothers
			}
			if err := fsx.Disk.SyncAll(s.dir); err != nil {
				return err
			}
			return fsx.Disk.Rename(s.dir, to.dir, 0)
		})
	})
	return cmp.Or(err, s.FinishMove(ctx), to.FinishMove(ctx))
}

// park notes that a move to the project at root has begun, and parks each layer's files.
func (s *Store) park(root string, m overlay.Move) error {
	layers, layersErr := s.list(s.dir + "/layers")
	undos, undosErr := s.list(s.dir + "/undo")
	if err := cmp.Or(layersErr, undosErr); err != nil {
		return err
	}
	m.Older = map[string]bool{}
	for _, item := range slices.Concat(layers, undos) {
		m.Older[item.Name] = true
	}
	err := writeJSON(s.dir+"/moving", moving{text.Raw(root), append(readMoves(s.dir), m)})
	for i := 0; err == nil && i < len(layers); i++ {
		err = s.Layers.Park(layers[i].Name, m)
	}
	if errors.Is(err, fs.ErrExist) {
		return fault.New(fault.Conflict, "the workspaces can't follow the project: a task has written in %s",
			text.Path(string(m.To))).Next("move the project back to %s, or to another path", text.Path(s.Project))
	}
	return err
}

// FinishMove completes a move that has renamed the state's directory, and takes back one that has not. It does nothing
// if no move has begun.
func (s *Store) FinishMove(ctx context.Context) error {
	if !fsx.Probe(s.dir + "/moving").Exists() {
		return nil
	}
	return s.holding(ctx, layersLock(fsx.Exclusive), func() error {
		begun := readMoving(s.dir)
		if len(begun.Moves) == 0 {
			return nil // another command was first
		}
		m := begun.Moves[len(begun.Moves)-1]
		root := m.From
		if string(begun.Project) == s.Project {
			root = m.To
			if err := s.arrive(ctx, begun.Moves); err != nil {
				return err
			}
		}
		for id := range m.Older {
			if err := s.Layers.Unpark(id, string(root)); err != nil {
				return err
			}
		}
		if err := fsx.Disk.SyncAll(s.dir); err != nil {
			return err
		}
		return fsx.Disk.Remove(s.dir + "/moving")
	})
}

// arrive records the last of moves, changes the paths that the heads hold, and drops what was worked out for old paths.
func (s *Store) arrive(ctx context.Context, moves []overlay.Move) error {
	projectErr := fsx.ReplaceFile(s.dir+"/project", []byte(s.Project), 0o600, true)
	if err := cmp.Or(projectErr, writeJSON(s.dir+"/moved", moves)); err != nil {
		return err
	}
	return s.Update(ctx, func(l *Ledger) error {
		for _, name := range l.allNames() {
			h := l.Head(name).withPaths(moves[len(moves)-1].Path)
			h.Updated = l.Head(name).Updated
			if err := cmp.Or(l.Record(Set{Workspace: name, Head: h}), s.trash(s.Folder(name).Memo())); err != nil {
				return err
			}
		}
		return cmp.Or(s.trash(s.FrozenDir()), s.trash(s.dir+"/copies"))
	})
}

// withPaths returns a copy of h in which change has replaced each path.
func (h *Head) withPaths(change func(path string) string) *Head {
	h = h.With(h.Stack)
	for _, list := range []*[]text.Raw{&h.Dropped, &h.Withdrawn, &h.MovedOut, &h.Cow, &h.Strictest.Hide} {
		*list = slices.Clone(*list)
		for i, path := range *list {
			(*list)[i] = text.Raw(change(string(path)))
		}
	}
	return h
}

// Revived returns a copy of an earlier head, for a rewind or an undo. The project may have moved since the head was
// recorded, so a path that is in one of the project's former places is changed to the present one.
func (s *Store) Revived(h *Head) *Head {
	return h.withPaths(func(path string) string {
		for _, m := range s.Layers.Moves() {
			if !fsx.Within(path, s.Project) {
				path = m.Path(path)
			}
		}
		return path
	})
}

// Drop deletes the state of a project that has no workspace, to make room for state that is moved here.
func (s *Store) Drop(ctx context.Context) error {
	return s.holding(ctx, projectLock(fsx.Exclusive), func() error { return fsx.RemoveAll(fsx.Disk, s.dir) })
}
