package gitmerge

import (
	"encoding/hex"
	"slices"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/overlay"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
)

// stagedMerge merges by line the files that both sides have staged. Without it, a task's next commit would revert
// whatever the user has committed to the same file.
type stagedMerge struct {
	*merger
	gitstate.Indexes
	// newBase and newTheirs have, by name, the entries that replace those of the base index and of the task's.
	newBase, newTheirs map[string][]index.Entry
}

// MergeStaged returns the indexes without the collisions that git merge would settle. See gitstate.Objects.
func (m *merger) MergeStaged(worktree string, x gitstate.Indexes) gitstate.Indexes {
	repo := m.repo.Owning(dirOf(m.path, worktree))
	var names, paths []string
	for _, name := range index.Differences(x.Base, x.Task) {
		base, mine, theirs := x.Base.Lookup(name), x.Real.Lookup(name), x.Task.Lookup(name)
		collides := !index.Same(mine, base) && !index.Same(mine, theirs)
		if collides && index.IsPlainFile(base) && !m.isSwitched(worktree, name) {
			names = append(names, name)
			paths = append(paths, repo.Top+"/"+name)
		}
	}
	rules, err := repo.MergeRules(m.ctx, paths)
	if len(names) == 0 || repo.Top == "" || err != nil {
		return x // they stay conflicts
	}
	r := stagedMerge{m, x, map[string][]index.Entry{}, map[string][]index.Entry{}}
	for i, name := range names {
		r.settle(name, rules[paths[i]])
	}
	x.Base = x.Base.Edited(r.newBase)
	x.Task = x.Task.Edited(r.newTheirs)
	return x
}

// settle merges one file. If either side has renamed the file, the result gets the new name.
func (r stagedMerge) settle(name string, rule gitrepo.MergeRule) {
	base := r.Base.Lookup(name)[0]
	mine := r.Real.Lookup(name)
	theirs := r.Task.Lookup(name)
	switch {
	case len(mine) == 0:
		mine = r.renamedIn(r.Real, r.Task, base)
	case len(theirs) == 0:
		theirs = r.renamedIn(r.Task, r.Real, base)
	}
	if !index.IsPlainFile(mine) || !index.IsPlainFile(theirs) {
		return
	}
	object := r.mergeBlobs(base, mine[0], theirs[0], rule)
	if object == "" {
		return
	}
	mode := theirs[0].Mode()
	if mode == base.Mode() {
		mode = mine[0].Mode()
	}
	target := theirs[0].Name
	if target == name {
		target = mine[0].Name
	}
	r.newBase[name] = r.Real.Lookup(name)
	r.newBase[target] = r.Real.Lookup(target)
	r.newTheirs[name] = nil
	r.newTheirs[target] = []index.Entry{index.NewEntry(target, mode, object)}
}

// mergeBlobs returns the raw name of a blob with both sides' changes; "" if they collide. If the blob is new, the merge
// writes it as a loose object.
func (m *merger) mergeBlobs(base, mine, theirs index.Entry, rule gitrepo.MergeRule) string {
	switch {
	case mine.Object == base.Object || mine.Object == theirs.Object:
		return theirs.Object
	case theirs.Object == base.Object:
		return mine.Object
	case rule.Refusal != "":
		return ""
	}
	var texts [][]byte
	for _, e := range []index.Entry{base, mine, theirs} {
		data, isText := m.history.text(e)
		if !isText {
			return ""
		}
		texts = append(texts, data)
	}
	rule.Normalize = false // blobs are normal already
	merged, conflicts := rule.Merge(texts[0], texts[1], texts[2], diff.Neither)
	if conflicts > 0 {
		return ""
	}
	object, _ := gitrepo.NamingFor(base.Object).Blob(overlay.WithData(0, merged)) // memory can always be read
	m.made[object] = true
	if path := gitrepo.LoosePath(m.path+"/objects", object); !gitdir.IsReal(path) {
		m.addObject(path, overlay.WithData(0o444, gitrepo.EncodeLoose(merged)))
	}
	raw, _ := hex.DecodeString(object)
	return string(raw)
}

// mostCompared bounds the search for a file that was renamed and edited.
const mostCompared = 50

// renamedIn returns the entry to which one side has renamed a file; none if that side has only deleted the file.
func (r stagedMerge) renamedIn(side, other index.Index, file index.Entry) []index.Entry {
	var added []index.Entry
	for _, name := range index.Differences(r.Base, side) {
		_, taken := r.newTheirs[name]
		if !taken && len(r.Base.Lookup(name))+len(other.Lookup(name)) == 0 && index.IsPlainFile(side.Lookup(name)) {
			added = append(added, side.Lookup(name)[0])
		}
	}
	// Files with the same last name come first, as after the rename of a directory.
	isNamesake := func(e index.Entry) bool { return fsx.Base(e.Name) == fsx.Base(file.Name) }
	namesakes := slices.DeleteFunc(slices.Clone(added), func(e index.Entry) bool { return !isNamesake(e) })
	added = slices.Concat(namesakes, slices.DeleteFunc(added, isNamesake))
	if at := slices.IndexFunc(added, func(e index.Entry) bool { return e.Object == file.Object }); at >= 0 {
		return added[at : at+1]
	}
	original, _ := r.history.text(file) // what is no text resembles nothing
	var best []index.Entry
	bestScore := diff.LeastResemblance - 1
	for i := range added[:min(len(added), mostCompared)] {
		candidate, _ := r.history.text(added[i])
		if score := diff.Resemblance(original, candidate); score > bestScore {
			best = added[i : i+1]
			bestScore = score
		}
	}
	return best
}
