package gitdir

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// In a repository without a reftable, a ref is a file of its own, which is a loose ref, or else a line of
// packed-refs. Only the main worktree has that file.

// longestRef bounds what is taken for a ref's file.
const longestRef = 4096

// ref returns the value of one of a worktree's refs; "" if there is none.
func (d *Dir) ref(worktree, own string) (string, error) {
	stack, err := d.tables(worktree)
	if err != nil {
		return "", err
	}
	if stack != nil {
		return stack.refs[own], nil
	}
	loose, err := d.tree.File(d.refs + "/" + worktree + own)
	switch {
	case err != nil:
		return "", err
	case loose.Unknown:
		return "", errUnknown
	case loose.Mode.IsLink() && gitstate.IsRefName(loose.Link):
		return "ref: " + loose.Link, nil // core.preferSymlinkRefs
	case loose.Mode.IsRegular() && loose.Size <= longestRef:
		data, err := loose.Read()
		return strings.TrimSpace(string(data)), err
	case worktree != "" || !gitstate.IsRefName(own):
		return "", nil
	}
	if disk, isReal := d.tree.(*Disk); isReal && disk.isOutdated(d.refs+"/packed-refs") {
		d.packed = nil // git may have packed this very ref since
	}
	packed, err := d.packedRefs()
	return packed[own], err
}

func (d *Dir) log(worktree, own string) (overlay.Version, error) {
	stack, err := d.tables(worktree)
	if err != nil {
		return overlay.Version{}, err
	}
	if stack == nil {
		return d.file(d.refs + "/" + worktree + own)
	}
	logs, err := stack.logs()
	if log := logs[strings.TrimPrefix(own, "logs/")]; log != "" {
		return holding(log), nil
	}
	return overlay.Version{}, err
}

func (d *Dir) packedRefs() (map[string]string, error) {
	if d.packed == nil {
		data, err := readFile(d.tree, d.refs+"/packed-refs")
		if err != nil {
			return nil, err
		}
		d.packed = parsePacked(data)
	}
	return d.packed, nil
}

func parsePacked(data []byte) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(string(data)) {
		object, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if object != "#" && gitstate.IsRefName(name) {
			refs[name] = object
		}
	}
	return refs
}

// encodePacked returns the file for some refs. Its header does not promise peeled tags, so git peels them itself.
func encodePacked(refs map[string]string) []byte {
	data := []byte("# pack-refs with: sorted \n")
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		data = append(append(data, refs[name]...), ' ')
		data = append(append(data, name...), '\n')
	}
	return data
}

// withoutPacked returns the content of packed-refs without the deleted refs. The other lines keep their bytes.
func withoutPacked(data []byte, deleted map[string]bool) (kept []byte) {
	isDeleted := false
	for line := range bytes.Lines(data) {
		if line[0] != '^' { // such a line belongs to the tag above it
			_, name, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
			isDeleted = deleted[name]
		}
		if !isDeleted {
			kept = append(kept, line...)
		}
	}
	return kept
}

// canBePacked reports whether git would find a ref in packed-refs. That file can't hold a symbolic ref, and git looks
// for per-worktree refs, such as refs/bisect/*, only as loose files.
func canBePacked(name, value string) bool {
	isOfWorktree := fsx.WithinAny(name, []string{"refs/bisect", "refs/worktree", "refs/rewritten"})
	return gitstate.IsRefName(name) && gitstate.IsObjectName(value) && !isOfWorktree
}

// differentlyPacked returns the refs whose lines differ.
func differentlyPacked(before, after *Dir) ([]string, error) {
	was, err := before.packedRefs()
	is, afterErr := after.packedRefs()
	return gitstate.Differences(was, is), cmp.Or(err, afterErr)
}

// Around returns the names of refs that may be in the way of some new refs. Git treats ref names as paths, so a and
// a/b/c are in the way of a/b.
func (d *Dir) Around(fresh []string) (names []string, _ error) {
	if len(fresh) == 0 {
		return nil, nil
	}
	stored, err := d.packedRefs()
	if stack, _ := d.tables(""); stack != nil {
		stored = stack.refs
	}
	sorted := slices.Sorted(maps.Keys(stored))
	for _, name := range fresh {
		for above := path.Dir(name); strings.Contains(above, "/"); above = path.Dir(above) {
			names = append(names, above)
		}
		for at, _ := slices.BinarySearch(sorted, name+"/"); at < len(sorted) && fsx.Beneath(sorted[at], name); at++ {
			names = append(names, sorted[at])
		}
		err = cmp.Or(err, walk(d.tree, d.refs+"/"+name, func(path string, _ overlay.Version) {
			names = append(names, d.nameOf(path))
		}))
	}
	return names, err
}
