package gitdir

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/git/vet"
	"github.com/ws/ws/overlay"
)

// Under a Censor no real object shows through. The frozen layer covers each objects directory with one that holds only
// the packs which package vet has chosen for the frozen state.

// IsVetted reports whether a Censor covers a path that is relative to its git directory.
func IsVetted(rel string) bool { return fsx.Within(rel, "objects") || fsx.Within(rel, "lfs") }

// replaceObjects returns the entries of a capture with the vetted packs in the place of a repository's objects.
func (c *Censor) replaceObjects(ctx context.Context, dir string, entries []overlay.Entry) ([]overlay.Entry, error) {
	roots, err := Open(Layered(entries), dir).roots()
	if err != nil {
		return nil, err
	}
	packs, err := c.Objects.Files(ctx, dir, roots)
	if err != nil {
		return nil, vettingFailed(dir, err)
	}
	entries = slices.DeleteFunc(entries, func(e overlay.Entry) bool {
		return fsx.Beneath(e.Path, dir) && IsVetted(e.Path[len(dir)+1:])
	})
	for _, name := range []string{"/objects", "/objects/info", "/objects/pack", "/lfs"} {
		e := overlay.Entry{Path: dir + name, After: overlay.Version{Mode: fsx.Dir | 0o755}, Flags: overlay.Opaque}
		if st := fsx.Probe(e.Path); st.IsDir() {
			e.After = overlay.Version{Mode: st.Mode, Source: fsx.Source{Rel: e.Path}}
		} else if name == "/lfs" && !st.Exists() {
			e = overlay.Entry{Path: e.Path}
		}
		entries = append(entries, e)
	}
	// git fsck copies lost blobs into lost-found, and git gc names the stash in info/refs.
	entries = append(entries, overlay.Entry{Path: dir + "/lost-found"})
	if fsx.Probe(dir + "/info").IsDir() {
		entries = append(entries, overlay.Entry{Path: dir + "/info/refs"})
	}
	entries = append(entries, withLFSDirs(dir, packs)...)
	overlay.Sort(entries)
	return entries, nil
}

// vettingFailed returns the error for the user when the packs for the git directory dir can't be made.
func vettingFailed(dir string, err error) error {
	failure := fault.New(fault.Failed, "finding which objects of %s the task may read: %w", text.Path(dir), err)
	message := strings.ToLower(err.Error()) // git says so only in words
	if strings.Contains(message, "no space left") || strings.Contains(message, "out of diskspace") {
		return failure.Next("free some space on the state's filesystem, as with ws gc")
	}
	return failure.Next("see what git fsck says; or if the task may read all that git holds, add --show %s",
		text.ShellWord(dir))
}

// withLFSDirs returns some files of the git directory dir, sorted, with the directories that lead from lfs to those of
// Git LFS. A copy of the project gets only the directories that have entries.
func withLFSDirs(dir string, files []overlay.Entry) []overlay.Entry {
	all, isAdded := slices.Clone(files), map[string]bool{}
	for _, e := range files {
		for at := fsx.Parent(e.Path); fsx.Beneath(at, dir+"/lfs") && !isAdded[at]; at = fsx.Parent(at) {
			isAdded[at] = true
			all = append(all, overlay.Entry{Path: at, After: overlay.Version{Mode: fsx.Dir | 0o755}})
		}
	}
	overlay.Sort(all)
	return all
}

// Complete returns s with the real objects that a workspace's own refs and indexes need, and that the frozen layer
// lacks. stack is the workspace's layers, and dirs are the git directories whose state the workspace changes.
func (c *Censor) Complete(ctx context.Context, s Stored, stack overlay.Stack, dirs []string) (Stored, error) {
	layers := c.Objects.Layers
	for _, dir := range dirs {
		frozen, err := s.FrozenFiles(layers)
		if err != nil || overlay.Find(frozen, dir+"/objects") == nil {
			return s, err
		}
		shown, err := layers.Files(s.Layers())
		if err != nil {
			return s, err
		}
		users, err := Open(frozen, dir).tips()
		if err != nil {
			return s, err
		}
		roots, err := Open(frozen, dir).In(Layered(shown)).roots()
		if err != nil {
			continue // the task's git can't read that state either
		}
		own, err := layers.Lookup(stack)
		if err != nil {
			return s, err
		}
		packs := overlay.Beneath(shown, dir+"/objects/pack")
		missing, err := c.Objects.Missing(ctx, dir, roots, users, packs, own.Beneath(dir+"/objects"))
		if err == nil {
			s, err = s.With(layers, overlay.NewID(), withLFSDirs(dir, missing))
		}
		if err != nil {
			return s, err
		}
	}
	return s, nil
}

// roots returns the objects that the repository's state names.
func (d *Dir) roots() (roots vet.Roots, err error) {
	for _, worktree := range d.Worktrees() {
		dir := d.path + "/" + worktree
		data, err := readFile(d.tree, dir+"index")
		if err != nil {
			return roots, err
		}
		// Git can't use an index that can't be read either.
		staged, _ := index.Parse(data, func(name string) ([]byte, error) { return readFile(d.tree, dir+name) })
		roots.Staged = append(roots.Staged, staged.Objects()...)
	}
	roots.Staged = sortedSet(roots.Staged)
	roots.Tips, err = d.tips()
	return roots, err
}

// tips returns the objects that the repository's refs and logs name, sorted.
func (d *Dir) tips() (tips []string, _ error) {
	for _, worktree := range d.Worktrees() {
		names, err := d.Names(worktree)
		if err != nil {
			return nil, err
		}
		state, err := d.Read(slices.DeleteFunc(names, func(name string) bool { return !namesCommits(name) })...)
		if err != nil {
			return nil, err
		}
		for name, content := range state {
			if slices.Contains(gitstate.StashParts, name) {
				continue // a line of that log also names the stash before, which may have been dropped
			}
			for line := range strings.Lines(content) {
				fields := strings.Fields(line)
				tips = append(tips, fields[:min(len(fields), 2)]...) // a line of a log starts with two names
			}
		}
		tips = append(tips, state.Stashes()...)
	}
	return sortedSet(slices.DeleteFunc(tips, func(name string) bool {
		return !gitstate.IsObjectName(name) || strings.Trim(name, "0") == ""
	})), nil
}

// namesCommits reports whether a part is a ref, a log, or a file such as MERGE_HEAD.
func namesCommits(name string) bool {
	kind := gitstate.KindOf(name)
	return kind == gitstate.RefPart || kind == gitstate.LogPart || strings.HasSuffix(name, "HEAD")
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
