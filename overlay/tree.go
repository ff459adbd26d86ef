package overlay

import (
	"cmp"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// Tree says what a mount of a stack would show, without mounting the stack. The mount shows the entries of the layers
// over a floor. The floor is the real files, except that a stack which starts with a full copy has that copy in the
// project's place.
type Tree struct {
	Entries []Entry // the fold of the layers, without the GitPart entries

	lookup   *Lookup // takes the place of Entries in the Tree of a Scanner
	project  string
	fullCopy string // the directory with the full copy's files; "" if the stack has no full copy
	realPart string // the project's git directory, which no full copy includes
}

// Tree reads the manifests of a stack, and returns the stack's Tree.
func (s Store) Tree(stack Stack) (t Tree, err error) {
	ground, own := stack.Parted()
	t.Entries, err = s.Files(own)
	if err != nil {
		return t, err
	}
	beneath, err := s.Files(ground)
	// A workspace's layers have no entries for what the user has since put beneath a path that they cover.
	beneath = slices.DeleteFunc(beneath, func(e Entry) bool { return !t.ShowsFloor(e.Path) })
	t.Entries = Compose(beneath, t.Entries)
	return s.withFloor(t, stack), err
}

// lazyTree is Tree for a caller that asks about few paths, and then checks the Err of the tree's lookup.
func (s Store) lazyTree(stack Stack) (Tree, error) {
	ground, own := stack.Parted()
	lookup, err := s.Lookup(own)
	if err != nil {
		return Tree{}, err
	}
	beneath, err := s.Files(ground)
	lookup.putBeneath(slices.DeleteFunc(beneath, func(e Entry) bool { return !lookup.ShowsFloor(e.Path) }))
	return s.withFloor(Tree{lookup: lookup}, stack), cmp.Or(err, lookup.Err())
}

// VersionAt is Tree.Version for a single path of a stack.
func (s Store) VersionAt(stack Stack, path string) (Version, error) {
	t, err := s.lazyTree(stack)
	if err != nil {
		return Version{}, err
	}
	v, err := t.Version(path)
	return v, cmp.Or(t.lookup.Err(), err)
}

func (s Store) withFloor(t Tree, stack Stack) Tree {
	if len(stack) > 0 && stack[0].IsFullCopy() {
		t.project = s.Project
		t.fullCopy = s.files(stack[0].ID)
		t.realPart = s.Repository()
	}
	return t
}

func (t Tree) find(path string) *Entry {
	if t.lookup != nil {
		return t.lookup.Find(path)
	}
	return Find(t.Entries, path)
}

// IsReal reports whether the floor at a path is the real file, which can change at any moment.
func (t Tree) IsReal(path string) bool {
	return t.fullCopy == "" || !fsx.Within(path, t.project) || t.realPart != "" && fsx.Within(path, t.realPart)
}

// Floor returns the name on disk of the file that lies beneath the layers at path.
func (t Tree) Floor(path string) string {
	if t.IsReal(path) {
		return path
	}
	return t.fullCopy + path
}

// ShowsFloor reports whether the directories above path let the floor show through: no layer has deleted or replaced
// any of them, or made it Opaque. An entry for path itself is not considered.
func (t Tree) ShowsFloor(path string) bool { return showsFloor(path, t.find) }

func showsFloor(path string, find func(path string) *Entry) bool {
	for dir := fsx.Parent(path); dir != "/"; dir = fsx.Parent(dir) {
		if e := find(dir); e != nil && (e.Flags&Opaque != 0 || !e.After.Mode.IsDir()) {
			return false
		}
	}
	return true
}

// Locate returns the name on disk of the file that the tree shows at path, or "" if the layers say that nothing is
// there. A name in the floor need not exist.
func (t Tree) Locate(path string) string {
	e := t.find(path)
	switch {
	case e == nil && t.ShowsFloor(path):
		return t.Floor(path)
	case e == nil || !e.After.Mode.Exists():
		return ""
	}
	return e.After.Source.File()
}

// Mode returns the type and permissions of what the tree shows at path, or 0 if nothing is there.
func (t Tree) Mode(path string) fsx.Mode {
	if e := t.find(path); e != nil {
		return e.After.Mode
	}
	if !t.ShowsFloor(path) {
		return 0
	}
	return fsx.Probe(t.Floor(path)).Mode
}

// Size returns the size of the regular file that the tree shows at path, or 0 if there is no such file.
func (t Tree) Size(path string) int64 {
	if e := t.find(path); e != nil {
		return e.After.Size
	}
	if st := fsx.Probe(t.Floor(path)); st.IsRegular() && t.ShowsFloor(path) {
		return st.Size
	}
	return 0
}

// Version returns what the tree shows at path. It reads a file of the floor to hash the content.
func (t Tree) Version(path string) (Version, error) {
	if e := t.find(path); e != nil {
		return e.After, nil
	}
	if !t.ShowsFloor(path) {
		return Version{}, nil
	}
	v, _, err := Real(t.Floor(path), Version{})
	if !t.IsReal(path) {
		v.Ino = 0 // the copy's inode and ctime would pass for a real file's
		v.Ctime = 0
	}
	return v, err
}

// Names returns the sorted names that the tree shows in the directory dir.
func (t Tree) Names(dir string) ([]string, error) {
	names, err := fsx.Disk.ReadDir(t.Floor(dir))
	if err != nil && Find(t.Entries, dir) == nil {
		return nil, err
	}
	for _, e := range Beneath(t.Entries, dir) {
		if fsx.Parent(e.Path) == dir {
			names = append(names, fsx.Base(e.Path))
		}
	}
	slices.Sort(names)
	isAbsent := func(name string) bool { return t.Locate(dir+"/"+name) == "" }
	return slices.DeleteFunc(slices.Compact(names), isAbsent), nil
}

// walkFloor is fsx.WalkAhead for the floor.
func (t Tree) walkFloor(dir string, enter func(path string) bool, visit func(path string, st fsx.Stat)) error {
	if t.IsReal(dir) {
		return fsx.WalkAhead(dir, enter, visit)
	}
	// A full copy has an empty directory in the place of realPart, which keeps the paths in order.
	var failure error
	inCopy := func(at string) bool { return !t.IsReal(at[len(t.fullCopy):]) && enter(at[len(t.fullCopy):]) }
	err := fsx.WalkAhead(t.fullCopy+dir, inCopy, func(at string, st fsx.Stat) {
		path := at[len(t.fullCopy):]
		visit(path, st)
		if path == t.realPart && enter(path) {
			failure = fsx.WalkAhead(path, enter, visit)
		}
	})
	return cmp.Or(err, failure)
}

// Differences returns the paths beneath a directory at which two trees may differ, sorted.
// If the trees have the same floor, only their entries are looked at.
func (t Tree) Differences(other Tree, dir string) ([]string, error) {
	var paths []string
	for _, pair := range [][2]Tree{{t, other}, {other, t}} {
		for _, e := range Beneath(pair[0].Entries, dir) {
			if same := Find(pair[1].Entries, e.Path); same == nil || !same.After.Same(e.After) {
				paths = append(paths, e.Path)
			}
		}
		if t.fullCopy == other.fullCopy {
			continue
		}
		enter := func(path string) bool { return path != t.realPart && path != other.realPart }
		err := pair[0].walkFloor(dir, enter, func(path string, st fsx.Stat) {
			there := fsx.Probe(pair[1].Floor(path))
			if there.Mode != st.Mode || !st.IsDir() && (there.Size != st.Size || there.Mtime != st.Mtime) {
				paths = append(paths, path)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(paths, fsx.Compare)
	return slices.Compact(paths), nil
}
