package plan

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// mergeRenamedDirs deals with the files that one side has added to a directory which the other side has renamed. As in
// git, merge.directoryRenames says whether the files move along, and the default is a conflict.
func (p *planner) mergeRenamedDirs() error {
	if p.Undo {
		return nil
	}
	renames := sync.OnceValue(p.taskRenames)
	rule := sync.OnceValue(func() gitrepo.DirectoryRenames { return p.plan.Repo.DirectoryRenames(p.ctx) })
	for i := range p.entries {
		e := &p.entries[i]
		if !e.Before.Mode.IsDir() || e.Path == p.Root || !p.mayBeRenamed(e) {
			continue
		}
		var err error
		switch {
		case p.real[i].stat.IsDir() && !e.After.Mode.Exists():
			err = p.mergeTasksDirRename(e.Path, renames, rule)
		case e.After.Mode.IsDir() && !fsx.Probe(e.Path).Exists():
			err = p.mergeUsersDirRename(e, rule)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// newDirName returns the directory to which most of the renamed files beneath dir went, with their relative paths
// intact. It returns "" if no file did.
func newDirName(dir string, renames map[string]string) (best string) {
	votes := map[string]int{}
	for _, from := range slices.Sorted(maps.Keys(renames)) {
		if !fsx.Beneath(from, dir) {
			continue
		}
		if target, alike := strings.CutSuffix(renames[from], from[len(dir):]); alike {
			votes[target]++
			if votes[target] > votes[best] {
				best = target
			}
		}
	}
	return best
}

// mergeTasksDirRename deals with the user's new files in dir, which the task has deleted and may have renamed.
func (p *planner) mergeTasksDirRename(
	dir string, renames func() map[string]string, rule func() gitrepo.DirectoryRenames,
) error {
	names, err := fsx.Disk.ReadDir(dir)
	names = slices.DeleteFunc(names, func(name string) bool { return overlay.Find(p.entries, dir+"/"+name) != nil })
	if err != nil || len(names) == 0 || p.changes[dir] == nil {
		return err
	}
	target := newDirName(dir, renames())
	switch {
	case target == "":
		return nil
	case rule() == gitrepo.IgnoreRename:
		p.keepDirs(dir)
		return nil
	case rule() == gitrepo.ConflictOnRename && p.Prefer(dir) != diff.Theirs:
		p.renamed[dir] = target
		return nil
	}
	for _, name := range names {
		if p.isFree(target + "/" + name) {
			err = errors.Join(err, p.moveReal(dir+"/"+name, target+"/"+name))
		}
	}
	return err
}

// keepDirs takes back the deletion of dir and of its parents.
func (p *planner) keepDirs(dir string) {
	for ; p.changes[dir] != nil && !p.changes[dir].New.Mode.Exists(); dir = fsx.Parent(dir) {
		delete(p.changes, dir)
	}
}

func (p *planner) isFree(path string) bool {
	return p.changes[path] == nil && !fsx.Probe(path).Exists()
}

// moveReal adds the changes that move a real file or tree.
func (p *planner) moveReal(from, to string) error {
	gone, err := p.force(from, overlay.Version{})
	if err != nil {
		return err
	}
	p.changes[to] = &Change{Path: to, New: gone.Old}
	p.noteMove(from, to)
	if !gone.Old.Mode.IsDir() {
		return nil
	}
	names, err := fsx.Disk.ReadDir(from)
	for _, name := range names {
		err = errors.Join(err, p.moveReal(from+"/"+name, to+"/"+name))
	}
	return err
}

// mergeUsersDirRename deals with the task's new files in dir, which the user has deleted and may have renamed.
func (p *planner) mergeUsersDirRename(dir *overlay.Entry, rule func() gitrepo.DirectoryRenames) error {
	var added []*Change
	for _, e := range overlay.Beneath(p.entries, dir.Path) {
		c := p.changes[e.Path]
		if c != nil && c.Conflict == "" && !e.Before.Mode.Exists() {
			added = append(added, c)
		}
	}
	if len(added) == 0 {
		return nil
	}
	target := p.usersNameFor(dir)
	if target == "" {
		return nil
	}
	if rule() != gitrepo.FollowRename {
		p.renamed[dir.Path] = target
		return nil
	}
	for _, c := range added {
		path := target + c.Path[len(dir.Path):]
		if p.isFree(path) {
			delete(p.changes, c.Path)
			p.changes[path] = &Change{Path: path, New: c.New, Damaged: c.Damaged}
			p.noteMove(c.Path, path)
		}
	}
	return nil
}

// usersNameFor returns where the user has moved a directory; "" if it is just gone.
func (p *planner) usersNameFor(dir *overlay.Entry) string {
	for _, path := range p.newPaths(dir.Before.Mtime) {
		for ; fsx.Beneath(path, p.Root); path = fsx.Parent(path) {
			st := fsx.Probe(path)
			if st.IsDir() && st.Ino == dir.Before.Ino && st.Btime <= dir.Before.Mtime { // or else the number is reused
				return path
			}
		}
	}
	// A pull makes the directory anew.
	target := newDirName(dir.Path, p.plan.Repo.RenamedSince(p.ctx, p.Began))
	if !fsx.Within(target, p.Root) || !fsx.Probe(target).IsDir() {
		return ""
	}
	return target
}
