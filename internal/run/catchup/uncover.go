package catchup

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// uncovered returns the workspace's stack and its outline. If the stack hides real files that an apply would leave in
// place, it is first rebuilt, since a layer on top could show those files only by copying them.
func (r Request) uncovered() (overlay.Stack, outline, error) {
	floor := r.Ground.Floor(r.Layers)
	stack, err := r.Layers.Shallow(floor, r.Stack)
	if err != nil {
		return nil, outline{}, err
	}
	o, err := r.outline(stack)
	if err != nil || !r.Layers.IsOld(stack) && !r.hidesRealFiles(floor, o.entries) {
		return stack, o, err
	}
	stack, err = r.rebuilt(floor, stack)
	if err != nil {
		return nil, outline{}, err
	}
	o, err = r.outline(stack)
	return stack, o, err
}

func (r Request) hidesRealFiles(floor overlay.Floor, entries []overlay.Entry) bool {
	// A file of git's state in the stack would cover the frozen one.
	asParts, _ := gitmerge.WithParts(r.Repo, entries) // what can't be read stays a conflict
	isSame := func(a, b overlay.Entry) bool { return a.Path == b.Path && a.Flags == b.Flags }
	hides := !slices.EqualFunc(entries, asParts, isSame)
	for i := 0; i < len(asParts) && !hides; i++ {
		e := &asParts[i]
		hides = gitmerge.IsNeedless(r.Repo, entries, e) ||
			r.hidesGit(e) || hidesNewFiles(entries, e) || hidesTooMuch(entries, e) && (floor == nil || !floor(e))
	}
	return hides
}

// rebuilt returns one layer with the changes of a stack, which hides no more than those changes need.
func (r Request) rebuilt(floor overlay.Floor, stack overlay.Stack) (overlay.Stack, error) {
	entries, err := r.Layers.Fold(stack)
	if err != nil {
		return nil, err
	}
	asParts, _ := gitmerge.WithParts(r.Repo, entries) // what can't be read stays a conflict
	isNeedless := func(e overlay.Entry) bool { return gitmerge.IsNeedless(r.Repo, entries, &e) }
	stack, err = r.Layers.BuildOver(floor, nil, slices.DeleteFunc(slices.Clone(asParts), isNeedless))
	if err != nil {
		return nil, err
	}
	return stack, r.Layers.Sync(stack) // it replaces layers that have long been safe
}

// hidesGit reports whether an entry is a directory that would hide the frozen state, or the user's later objects.
func (r Request) hidesGit(e *overlay.Entry) bool {
	isOpaque := e.Flags&overlay.Opaque != 0 && e.After.Mode.IsDir()
	return isOpaque && r.Repo.Owner(e.Path, true) != "" && gitdir.IsReal(r.Repo.Owner(e.Path, true)+"/HEAD")
}

// hidesNewFiles reports whether the user has put something in a directory that the task removed and made again.
func hidesNewFiles(entries []overlay.Entry, e *overlay.Entry) (hides bool) {
	if e.Flags&overlay.Opaque == 0 || !e.After.Mode.IsDir() || !fsx.Probe(e.Path).IsDir() {
		return false
	}
	_ = fsx.Walk(e.Path, func(path string, _ fsx.Stat) bool { // what can't be listed can't be shown
		own := overlay.Find(entries, path)
		hides = hides || own == nil
		return !hides && own.After.Mode.IsDir()
	})
	return hides
}

// largestCopy bounds the size of a real file that the catch-up copies over a file which the task only touched.
const largestCopy = 16 << 20

// hidesTooMuch reports whether an entry that changes nothing covers a real directory, or a large file that has changed.
func hidesTooMuch(entries []overlay.Entry, e *overlay.Entry) bool {
	if !e.Unchanged() || e.After.Mode.IsDir() || e.Flags&(overlay.GitPart|overlay.Hidden) != 0 {
		return false
	}
	st := fsx.Probe(e.Path)
	if st.IsDir() {
		return true
	}
	return st.Size > largestCopy && st.Ctime != e.Before.Ctime && e.Flags&overlay.Inert == 0 &&
		!overlay.CarriesLog(entries, e)
}

// withParentDirs adds entries for the directories that a layer has only as the parents of its files. Such directories
// cover real ones too.
func (r Request) withParentDirs(stack overlay.Stack, entries []overlay.Entry) []overlay.Entry {
	var parents []overlay.Entry
	seen := map[string]bool{}
	for i := range entries {
		if entries[i].IsGitPart() {
			continue
		}
		dir := fsx.Parent(entries[i].Path)
		for ; !seen[dir] && fsx.Within(dir, r.Options.Root); dir = fsx.Parent(dir) {
			seen[dir] = true
			if overlay.Find(entries, dir) != nil {
				continue
			}
			if copies := r.Layers.Lowers(stack, dir); len(copies) > 0 {
				shown := overlay.Version{Mode: fsx.Probe(copies[0]).Mode}
				parents = append(parents, overlay.Entry{Path: dir, Before: shown, After: shown})
			}
		}
	}
	overlay.Sort(parents)
	return overlay.Compose(entries, parents)
}
