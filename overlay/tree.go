package overlay

import (
	"cmp"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// Tree is what a mount of a stack shows: the entries of its layers, over a floor.
// The floor is the real files, except that a stack which starts with a base has that base in the project's place.
type Tree struct {
	Entries []Entry

	project  string
	base     string // the directory with the base's files; "" if the stack has no base
	realPart string // the directory in the project that no base has
}

// Tree reads the manifests of a stack.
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
	if len(stack) > 0 && stack[0].IsBase() {
		t.project = s.Project
		t.base = s.files(stack[0].ID)
		t.realPart = s.Repository()
	}
	return t, err
}

// IsReal reports whether the floor at a path is the real file, which can change at any moment.
func (t Tree) IsReal(path string) bool {
	return t.base == "" || !fsx.Within(path, t.project) || t.realPart != "" && fsx.Within(path, t.realPart)
}

// Floor returns the file that lies beneath the layers at a path.
func (t Tree) Floor(path string) string {
	if t.IsReal(path) {
		return path
	}
	return t.base + path
}

// ShowsFloor reports whether the directories above a path let the floor through.
func (t Tree) ShowsFloor(path string) bool {
	for dir := fsx.Parent(path); dir != "/" && len(t.Entries) > 0; dir = fsx.Parent(dir) {
		if e := Find(t.Entries, dir); e != nil && (e.Flags&Opaque != 0 || !e.After.Mode.IsDir()) {
			return false
		}
	}
	return true
}

// Locate returns the file that holds what is at a path. It returns "" if the layers say that nothing is there.
func (t Tree) Locate(path string) string {
	e := Find(t.Entries, path)
	switch {
	case e == nil && t.ShowsFloor(path):
		return t.Floor(path)
	case e == nil || !e.After.Mode.Exists():
		return ""
	}
	return e.After.Source.File()
}

// Mode returns the type and permissions of what is at a path.
func (t Tree) Mode(path string) fsx.Mode {
	if e := Find(t.Entries, path); e != nil {
		return e.After.Mode
	}
	if !t.ShowsFloor(path) {
		return 0
	}
	return fsx.Probe(t.Floor(path)).Mode
}

// Size returns that of the file at a path; 0 if there is none.
func (t Tree) Size(path string) int64 {
	if e := Find(t.Entries, path); e != nil {
		return e.After.Size
	}
	if st := fsx.Probe(t.Floor(path)); st.IsRegular() && t.ShowsFloor(path) {
		return st.Size
	}
	return 0
}

// Version describes what is at a path, with the hash of its content.
func (t Tree) Version(path string) (Version, error) {
	if e := Find(t.Entries, path); e != nil {
		return e.After, nil
	}
	if !t.ShowsFloor(path) {
		return Version{}, nil
	}
	v, _, err := Real(t.Floor(path), Version{})
	if !t.IsReal(path) {
		v.Ino = 0 // these would pass for a real file's
		v.Ctime = 0
	}
	return v, err
}

// Names returns what is in a directory, sorted.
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
	// A base has an empty directory in the place of the real part, which keeps the paths in order.
	var failure error
	inBase := func(at string) bool { return !t.IsReal(at[len(t.base):]) && enter(at[len(t.base):]) }
	err := fsx.WalkAhead(t.base+dir, inBase, func(at string, st fsx.Stat) {
		path := at[len(t.base):]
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
		if t.base == other.base {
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
