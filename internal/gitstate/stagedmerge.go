//go:build unix

package gitstate

import (
	"encoding/hex"
	"maps"
	"slices"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
)

// reconciling merges by line the files that both sides have staged. Without it, a task's
// next commit would take back whatever the user has committed to the same file.
type reconciling struct {
	*merger
	indexes
	// What the base and the workspace's index are to have instead, by name.
	newBase, newTheirs map[string][]IndexEntry
}

// reconcile returns the indexes without the collisions that git merge would settle.
func (m *merger) reconcile(x indexes) (indexes, error) {
	repo := m.repo.Owning(m.dir)
	if x.baseUnknown || m.Options.Undo || repo.Top == "" {
		return x, nil
	}
	var names, paths []string
	for _, name := range Differences(x.base, x.theirs) {
		base, mine, theirs := x.base.Lookup(name), x.mine.Lookup(name), x.theirs.Lookup(name)
		collides := !slices.EqualFunc(mine, base, sameMeaning) && !slices.EqualFunc(mine, theirs, sameMeaning)
		if collides && isPlainFile(base) && !m.isSwitched(name) {
			names = append(names, name)
			paths = append(paths, repo.Top+"/"+name)
		}
	}
	rules, err := repo.MergeRules(m.ctx, paths)
	if len(names) == 0 || err != nil {
		return x, nil // they stay conflicts
	}
	r := reconciling{m, x, map[string][]IndexEntry{}, map[string][]IndexEntry{}}
	for i, name := range names {
		if err := r.settle(name, rules[paths[i]]); err != nil {
			return x, err
		}
	}
	x.base = x.base.edited(r.newBase)
	x.theirs = x.theirs.edited(r.newTheirs)
	return x, nil
}

func isPlainFile(entries []IndexEntry) bool {
	return len(entries) == 1 && entries[0].Plain() && entries[0].Mode().IsRegular()
}

func (x Index) edited(edits map[string][]IndexEntry) Index {
	names := slices.Sorted(maps.Keys(edits))
	var from Index
	for _, name := range names {
		from.Entries = append(from.Entries, edits[name]...)
	}
	return x.replacing(from, names)
}

// settle merges one file, under the name that either side has given it.
func (r reconciling) settle(name string, rule MergeRule) error {
	base := r.base.Lookup(name)[0]
	mine := r.mine.Lookup(name)
	theirs := r.theirs.Lookup(name)
	switch {
	case len(mine) == 0:
		mine = r.renamedIn(r.mine, r.theirs, base)
	case len(theirs) == 0:
		theirs = r.renamedIn(r.theirs, r.mine, base)
	}
	if !isPlainFile(mine) || !isPlainFile(theirs) {
		return nil
	}
	object, err := r.mergeBlobs(base, mine[0], theirs[0], rule)
	if object == "" || err != nil {
		return err
	}
	mode := theirs[0].Mode()
	if mode == base.Mode() {
		mode = mine[0].Mode()
	}
	target := theirs[0].Name
	if target == name {
		target = mine[0].Name
	}
	r.newBase[name] = r.mine.Lookup(name)
	r.newBase[target] = r.mine.Lookup(target)
	r.newTheirs[name] = nil
	r.newTheirs[target] = []IndexEntry{newIndexEntry(target, mode, object)}
	return nil
}

// mergeBlobs returns the object with both sides' changes; "" if they collide.
func (r reconciling) mergeBlobs(base, mine, theirs IndexEntry, rule MergeRule) (string, error) {
	switch {
	case mine.Object == base.Object || mine.Object == theirs.Object:
		return theirs.Object, nil
	case theirs.Object == base.Object:
		return mine.Object, nil
	case rule.Refusal != "":
		return "", nil
	}
	var texts [][]byte
	for _, e := range []IndexEntry{base, mine, theirs} {
		data, isText := r.history(r.store).text(e)
		if !isText {
			return "", nil
		}
		texts = append(texts, data)
	}
	rule.Normalize = false // blobs are normal already
	merged, conflicts := rule.Merge(texts[0], texts[1], texts[2], diff.Neither)
	if conflicts > 0 {
		return "", nil
	}
	object, err := r.addBlob(len(base.Object), merged)
	r.made[hex.EncodeToString([]byte(object))] = true
	return object, err
}

// mostCompared bounds the search for a file that was renamed and edited.
const mostCompared = 50

// renamedIn returns the entry that one side has added in place of a file; none if it has only deleted that.
func (r reconciling) renamedIn(side, other Index, file IndexEntry) []IndexEntry {
	var added []IndexEntry
	for _, name := range Differences(r.base, side) {
		_, taken := r.newTheirs[name]
		if !taken && len(r.base.Lookup(name))+len(other.Lookup(name)) == 0 && isPlainFile(side.Lookup(name)) {
			added = append(added, side.Lookup(name)[0])
		}
	}
	// Those of the same name come first, as after the rename of a directory.
	isNamesake := func(e IndexEntry) bool { return fsx.Base(e.Name) == fsx.Base(file.Name) }
	namesakes := slices.DeleteFunc(slices.Clone(added), func(e IndexEntry) bool { return !isNamesake(e) })
	added = slices.Concat(namesakes, slices.DeleteFunc(added, isNamesake))
	if at := slices.IndexFunc(added, func(e IndexEntry) bool { return e.Object == file.Object }); at >= 0 {
		return added[at : at+1]
	}
	original, _ := r.history(r.store).text(file) // what is no text resembles nothing
	var best []IndexEntry
	bestScore := diff.LeastResemblance - 1
	for i := range added[:min(len(added), mostCompared)] {
		candidate, _ := r.history(r.store).text(added[i])
		if score := diff.Resemblance(original, candidate); score > bestScore {
			best = added[i : i+1]
			bestScore = score
		}
	}
	return best
}
