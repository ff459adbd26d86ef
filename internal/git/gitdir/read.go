package gitdir

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Dir is one repository in a Tree: a git directory that has objects, with its linked worktrees.
type Dir struct {
	tree Tree
	path string
	refs string // the directory with its refs; mostly path

	packed map[string]string  // nil until it is needed
	stacks map[string]*tables // by worktree; nil for one whose refs are files
}

// Open returns the repository whose git directory is at path in a tree. The repository need not exist.
func Open(tree Tree, path string) *Dir {
	configuration, _ := readFile(tree, path+"/config") // without it, git has its defaults
	return &Dir{tree: tree, path: path, refs: refsDir(path, configuration), stacks: map[string]*tables{}}
}

// In returns the same repository in another tree. The result keeps d's directory of refs, since a task may have written
// the other tree's configuration and could point the refs anywhere.
func (d *Dir) In(tree Tree) *Dir {
	return &Dir{tree: tree, path: d.path, refs: d.refs, stacks: map[string]*tables{}}
}

// Has reports whether a worktree exists. The worktree "" is the repository itself.
func (d *Dir) Has(worktree string) bool {
	head, _ := d.tree.File(d.path + "/" + worktree + "HEAD") // to git too, an unreadable HEAD is no repository
	return head.Mode.Exists() || head.Unknown
}

// Worktrees returns the prefix of each worktree: "" for the main worktree, then "worktrees/ID/" for each linked
// worktree.
func (d *Dir) Worktrees() []string {
	worktrees := []string{""}
	for _, id := range d.tree.Names(d.path + "/worktrees") {
		worktrees = append(worktrees, "worktrees/"+id+"/")
	}
	return worktrees
}

// Read returns the named parts, and the refs that a HEAD or a symbolic ref among them points to.
func (d *Dir) Read(names ...string) (gitstate.State, error) {
	state := gitstate.State{}
	asked := map[string]bool{"": true}
	for names = slices.Clone(names); len(names) > 0; names = names[1:] {
		name := names[0]
		if asked[name] {
			continue
		}
		asked[name] = true
		part, err := d.Part(name)
		if err == nil {
			err = Add(state, name, part)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", text.Path(d.path+"/"+name), err)
		}
		if kind := gitstate.KindOf(name); kind == gitstate.HEADPart || kind == gitstate.RefPart {
			names = append(names, gitstate.ParseHEAD(state[name]).Branch)
		}
	}
	return state, nil
}

// Add puts a part's content in a state under a name. It adds nothing if the part does not exist.
func Add(state gitstate.State, name string, part overlay.Version) error {
	if part.Unknown {
		state[name] = gitstate.Unknown
	}
	if !part.Mode.Exists() {
		return nil
	}
	var content strings.Builder
	content.Grow(int(part.Size))
	_, err := part.WriteTo(&content)
	state[name] = content.String()
	return err
}

// PartOf returns a part of a state as a version of a file. It is the reverse of Add.
func PartOf(state gitstate.State, name string) overlay.Version {
	switch {
	case !state.Has(name):
		return overlay.Version{}
	case state[name] == gitstate.Unknown:
		return overlay.Version{Unknown: true}
	}
	return holding(state[name])
}

func holding(content string) overlay.Version { return overlay.WithData(0o644, []byte(content)) }

// oneLine returns the part that holds a value, or with "" no part.
func oneLine(value string) overlay.Version {
	if value == "" {
		return overlay.Version{}
	}
	return holding(value + "\n")
}

// Part returns one part, as the file that git would have if no ref were packed or in a reftable.
func (d *Dir) Part(name string) (part overlay.Version, err error) {
	worktree, own := gitstate.CutWorktree(name)
	switch {
	case !isPartName(own):
	case own == "HEAD":
		part, err = d.head(worktree)
	case own == "index":
		part, err = d.index(worktree)
	case fsx.Beneath(own, "logs"):
		part, err = d.log(worktree, own)
	case isWithRefs(own):
		var value string
		value, err = d.ref(worktree, own)
		part = oneLine(value)
	default:
		part, err = d.file(d.path + "/" + name)
	}
	if errors.Is(err, errUnknown) {
		return overlay.Version{Unknown: true}, nil
	}
	return part, err
}

// file returns a regular file, and takes anything else for no file.
func (d *Dir) file(path string) (overlay.Version, error) {
	v, err := d.tree.File(path)
	if v.Unknown || v.Size > largestFile {
		return overlay.Version{}, errUnknown
	}
	if !v.Mode.IsRegular() {
		return overlay.Version{}, err
	}
	return v, err
}

// HEAD returns what a worktree has checked out; zero if there is no such worktree, or that can't be told.
func (d *Dir) HEAD(worktree string) (gitstate.HEAD, error) {
	state, err := d.Read(worktree + "HEAD")
	if state[worktree+"HEAD"] == gitstate.Unknown {
		return gitstate.HEAD{}, errUnknown
	}
	return gitstate.ParseHEAD(state[worktree+"HEAD"]), err
}

func (d *Dir) head(worktree string) (overlay.Version, error) {
	if !d.Has(worktree) {
		return overlay.Version{}, nil
	}
	target, err := d.ref(worktree, "HEAD")
	if err != nil {
		return overlay.Version{}, err
	}
	head := gitstate.ParseHEAD(cmp.Or(target, "nothing"))
	if !gitstate.IsRefName(head.Branch) {
		return holding(head.Part()), nil
	}
	branches, err := d.Read(head.Branch)
	head.Commit = branches.Value(branches.Resolve(head.Branch))
	return holding(head.Part()), err
}

// index returns the index as one file. With core.splitIndex git keeps most entries in a second file, sharedindex.*, and
// the two files are joined here.
func (d *Dir) index(worktree string) (overlay.Version, error) {
	dir := d.path + "/" + worktree
	file, err := d.tree.File(dir + "index")
	if file.Mode.Exists() && !file.Mode.IsRegular() {
		return holding("no file"), err // unparsable on purpose: a missing index would unstage everything
	}
	data, err := readFile(d.tree, dir+"index")
	if err != nil || !index.MayBeSplit(data) {
		return file, err
	}
	isSplit := false
	parsed, err := index.Parse(data, func(name string) ([]byte, error) {
		isSplit = true
		return readFile(d.tree, dir+name)
	})
	if err != nil || !isSplit {
		return file, nil // the merge reports an index that can't be read
	}
	whole := overlay.WithData(file.Mode, parsed.With(index.Index{}, nil, file.Mtime).Encode())
	whole.Mtime = file.Mtime
	return whole, nil
}

// Written returns when a worktree's index was written.
func (d *Dir) Written(worktree string) int64 {
	file, _ := d.tree.File(d.path + "/" + worktree + "index") // reading the index reports any error
	return file.Mtime
}

// Operation names what is half done in a worktree; "" if nothing is.
func (d *Dir) Operation(worktree string) string {
	return gitstate.Operation(func(own string) bool {
		part, _ := d.Part(worktree + own) // what git can't read, it can't continue
		return part.Mode.Exists()
	})
}

// Names returns the names of all the parts that a worktree has.
func (d *Dir) Names(worktree string) (names []string, _ error) {
	files, err := d.stateFiles(worktree)
	if err != nil {
		return nil, err
	}
	var stored []string
	for _, e := range files {
		stored = append(stored, d.nameOf(e.Path))
	}
	return Touched(d.In(Layered(nil)), d, stored)
}

// nameOf returns the name of the part, or other file, at a path of the repository.
func (d *Dir) nameOf(path string) string {
	if fsx.Beneath(path, d.refs) && (len(d.refs) > len(d.path) || !fsx.Beneath(path, d.path)) {
		return path[len(d.refs)+1:]
	}
	return path[len(d.path)+1:]
}

// stateFiles returns the deletion of each file and directory that holds a worktree's state.
func (d *Dir) stateFiles(worktree string) (files []overlay.Entry, _ error) {
	add := func(path string, v overlay.Version) { files = append(files, overlay.Entry{Path: path, Before: v}) }
	for _, top := range slices.Compact([]string{d.path, d.refs}) {
		dir := strings.TrimSuffix(top+"/"+worktree, "/")
		for _, name := range d.tree.Names(dir) {
			if kind := KindOf(name); kind != State && kind != Fleeting {
				continue
			}
			v, err := d.tree.File(dir + "/" + name)
			add(dir+"/"+name, v)
			if err == nil && v.Mode.IsDir() {
				err = walk(d.tree, dir+"/"+name, add)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

// Touched returns the sorted names of the parts that can differ between two versions of a repository, given the names
// of the files that differ. A worktree's HEAD is included if the worktree's index or HEAD's log is, because a commit
// changes the HEAD part without writing the file HEAD.
func Touched(before, after *Dir, files []string) (names []string, _ error) {
	for _, name := range files {
		worktree, own := gitstate.CutWorktree(name)
		var more []string
		var err error
		switch {
		case own == "packed-refs":
			more, err = differentlyPacked(before, after)
		case own == tablesList:
			more, err = differentInTables(before, after, worktree)
		case isPartName(own):
			more = []string{name}
		}
		if err != nil {
			return nil, err
		}
		names = append(names, more...)
	}
	for _, name := range names {
		if worktree, own := gitstate.CutWorktree(name); own == "index" || own == "logs/HEAD" {
			names = append(names, worktree+"HEAD")
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
