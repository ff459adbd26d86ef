package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// A project's state is found by the project's path, and its manifests hold absolute paths. So when the project moves,
// its state must follow. The state also notes which directory it belongs to, by the inode and birth time of the project
// and of its .git. That finds the state of a project that has moved, and tells when a path holds another project.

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

// formerRoots reads, for each layer and undo that has moved, the project's path at the time when it was written.
func formerRoots(dir string) (roots map[string]text.Raw) {
	data, _ := fsx.ReadFile(fsx.Disk, dir+"/moved") // most projects have never moved
	_ = json.Unmarshal(data, &roots)
	return roots
}

// MoveTo makes this the state of another project, which has none. No workspace may have a run. If it is interrupted, it
// can be repeated. With isSameProject, the state is noted as that of the directory at the other project's path.
func (s *Store) MoveTo(ctx context.Context, to *Store, isSameProject bool) error {
	return s.holding(ctx, layersLock(fsx.Exclusive), func() error {
		return s.Update(ctx, func(l *Ledger) error {
			for name, h := range l.folded.Heads {
				if h.HasRun() || fsx.Held(s.MountFile(name)) {
					return fault.New(fault.Running, "workspace %q is still in use at %s", name, text.Path(s.Project)).
						Next("end that with ws kill or ws unmount, given -w %s --project %s", name,
							text.ShellWord(s.Project))
				}
			}
			if err := cmp.Or(l.moveHeads(to.Project), s.moveLayers(to.Project)); err != nil {
				return err
			}
			if isSameProject {
				_ = fsx.ReplaceFile(s.dir+"/identity", identityOf(to.Project).encode(), 0o600, false) // see IsAnothers
			}
			if err := cmp.Or(fsx.Disk.SyncAll(s.dir), fsx.Disk.Rename(s.dir, to.dir, 0)); err != nil {
				return err
			}
			return fsx.ReplaceFile(to.dir+"/project", []byte(to.Project), 0o600, true)
		})
	})
}

// moveHeads changes the paths that the heads hold, and drops what was worked out for the old paths.
func (l *Ledger) moveHeads(root string) error {
	s := l.store
	for _, name := range l.allNames() {
		h := l.Head(name).With(l.Head(name).Stack)
		h.Updated = l.Head(name).Updated
		for _, list := range []*[]text.Raw{&h.Dropped, &h.Withdrawn, &h.MovedOut, &h.Cow, &h.Strictest.Hide} {
			*list = slices.Clone(*list)
			for i, path := range *list {
				(*list)[i] = text.Raw(fsx.Moved(string(path), s.Project, root))
			}
		}
		if err := cmp.Or(l.Record(Set{Workspace: name, Head: h}), s.trash(s.Folder(name).Memo())); err != nil {
			return err
		}
	}
	return cmp.Or(s.trash(s.FrozenDir()), s.trash(s.dir+"/copies"))
}

// moveLayers notes the path that each manifest was written for, and puts each layer's files at the new path.
func (s *Store) moveLayers(root string) error {
	former := map[string]text.Raw{}
	layers, layersErr := s.list(s.dir + "/layers")
	undos, undosErr := s.list(s.dir + "/undo")
	earlier := formerRoots(s.dir)
	for _, item := range slices.Concat(layers, undos) {
		former[item.Name] = cmp.Or(earlier[item.Name], text.Raw(s.Project))
	}
	data, err := json.Marshal(former)
	if err := cmp.Or(layersErr, undosErr, err); err != nil {
		return err
	}
	err = fsx.ReplaceFile(s.dir+"/moved", data, 0o600, true)
	for i := 0; err == nil && i < len(layers); i++ {
		err = s.Layers.MoveFiles(layers[i].Name, root)
	}
	return err
}

// Drop deletes the state of a project that has no workspace, to make room for state that is moved here.
func (s *Store) Drop(ctx context.Context) error {
	return s.holding(ctx, projectLock(fsx.Exclusive), func() error { return fsx.RemoveAll(fsx.Disk, s.dir) })
}
