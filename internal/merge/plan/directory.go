package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/overlay"
)

// checkDirectories makes the changes add up to a tree: nothing stays in a directory that goes, and no new file lacks a
// parent directory.
func (p *planner) checkDirectories(changes []*Change) error {
	for _, c := range slices.Backward(changes) {
		if err := p.checkEmptied(c); err != nil {
			return err
		}
	}
	p.keepRepositories(changes)
	for _, c := range changes {
		if err := p.checkParent(c); err != nil {
			return err
		}
	}
	return nil
}

// checkEmptied lets a change delete or replace a directory only if all the directory's contents go too.
func (p *planner) checkEmptied(c *Change) error {
	if !c.Old.Mode.IsDir() || c.New.Mode.IsDir() || c.Conflict != "" {
		return nil
	}
	names, err := fsx.Disk.ReadDir(c.Path)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return p.changes[c.Path+"/"+name] != nil })
	switch prefer := p.Prefer(c.Path); {
	case len(names) == 0:
	case prefer == diff.Mine || p.Undo && !c.New.Mode.Exists():
		delete(p.changes, c.Path)
	case prefer == diff.Theirs:
		for _, name := range names {
			child, err := p.force(c.Path+"/"+name, overlay.Version{})
			if err == nil {
				err = p.checkEmptied(child)
			}
			if err != nil {
				return err
			}
		}
	case p.renamed[c.Path] != "":
		c.Conflict = fmt.Sprintf("the task renamed it to %s, and you have put %s in it; "+
			"--prefer workspace moves that along",
			p.shown(p.renamed[c.Path]), text.Path(names[0]))
	default:
		c.Conflict = fmt.Sprintf("the task deleted it, but it holds %s that the task never saw (%s)",
			text.Count(len(names), "entry"), text.Path(names[0]))
	}
	return nil
}

// keepRepositories lets a git directory be deleted only whole. If the directory must stay for one file of the user's,
// that file would be useless without the other files.
func (p *planner) keepRepositories(changes []*Change) {
	for i, c := range changes {
		if !c.Old.Mode.IsDir() || c.New.Mode.IsDir() || !isGitDir(c.Path) {
			continue
		}
		if p.changes[c.Path] == c && c.Conflict == "" {
			continue
		}
		for _, inside := range changes[i+1:] {
			if !fsx.Beneath(inside.Path, c.Path) {
				break
			}
			delete(p.changes, inside.Path)
		}
		if top := p.plan.Repo.Owning(c.Path).Top; fsx.Beneath(top, p.Root) {
			p.keepTree(top) // a nested repository, submodule or linked worktree is no use without its files
		}
		if p.Prefer(c.Path) == diff.Neither {
			c.Conflict = "this would delete a repository that you have since worked in"
			p.changes[c.Path] = c
		}
	}
}

// keepTree takes out the changes that would delete dir, anything in dir, or a parent of dir.
func (p *planner) keepTree(dir string) {
	maps.DeleteFunc(p.changes, func(path string, c *Change) bool {
		return (fsx.Within(path, dir) || fsx.Beneath(dir, path)) && !c.New.Mode.Exists()
	})
}

// isGitDir reports whether a real directory is a repository's, a submodule's or a linked worktree's.
func isGitDir(dir string) bool {
	return fsx.Base(dir) == ".git" || strings.Contains(dir, "/.git/") && fsx.Probe(dir+"/index").Exists()
}

// force adds a change that gives path the version v. The task did not make that change, but one of the task's changes
// needs it.
func (p *planner) force(path string, v overlay.Version) (*Change, error) {
	mine, st, err := overlay.Real(path, overlay.Version{})
	p.changes[path] = &Change{Path: path, Old: mine, New: v, RealStat: st}
	return p.changes[path], err
}

// checkParent makes sure that a new entry will have a directory to go in.
func (p *planner) checkParent(c *Change) error {
	if c.Old.Mode.Exists() || !c.New.Mode.Exists() || p.changes[c.Path] != c {
		return nil
	}
	dir := fsx.Parent(c.Path)
	if parent := p.changes[dir]; parent != nil {
		if !parent.New.Mode.IsDir() {
			c.Conflict = "the workspace also removes the directory that it belongs in; discard one of the two"
		}
		return nil
	}
	st, err := fsx.Disk.Lstat(dir)
	if err != nil || st.IsDir() {
		return err
	}
	switch p.Prefer(c.Path) {
	case diff.Mine:
		delete(p.changes, c.Path)
	case diff.Theirs:
		v := overlay.Version{Mode: fsx.Dir | 0o755}
		if e := overlay.Find(p.entries, dir); e != nil && e.After.Mode.IsDir() {
			v = e.After
		}
		parent, err := p.force(dir, v)
		if err != nil {
			return err
		}
		return p.checkParent(parent)
	default:
		c.Conflict = "you deleted the directory that it belongs in"
		if name := p.renamed[dir]; name != "" {
			c.Conflict = "you renamed the directory that it belongs in to " + p.shown(name)
		}
		if st.Exists() {
			c.Conflict = "you replaced the directory that it belongs in with a link or file"
		}
	}
	return nil
}
