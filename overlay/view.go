package overlay

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// View lists all that a task is to see in root. Each entry has only a path and an After version, and the floor's files
// are not hashed.
func (s *Scanner) View(root Root) (view []Entry, err error) {
	err = s.eachInView(root, nil, func(path string, v *Version) { view = append(view, Entry{Path: path, After: *v}) })
	return view, err
}

// eachInView visits in order all that a task is to see in root, except the floor's files in the skipped directories. v
// is valid only during the call.
func (s *Scanner) eachInView(root Root, skipped map[string]int, visit func(path string, v *Version)) error {
	if err := s.loadTree(); err != nil {
		return err
	}
	layers := s.tree.lookup.Beneath(strings.TrimSuffix(root.Path, "/"))
	if top := s.tree.find(root.Path); top != nil {
		layers = slices.Insert(layers, 0, *top)
	}
	layers = slices.DeleteFunc(layers, func(e Entry) bool {
		return s.Hides(e.Path) && e.Flags&Hidden == 0 && !e.After.Mode.IsDir()
	})
	dirs := map[string]bool{fsx.Parent(root.Path): true}
	show := func(path string, v *Version) {
		if !v.Mode.Exists() || !dirs[fsx.Parent(path)] {
			return
		}
		if content, isStandIn := s.StandIns[path]; isStandIn && v.Mode.IsRegular() {
			*v = WithData(v.Mode, []byte(content))
		}
		if v.Mode.IsDir() {
			dirs[path] = true
		}
		visit(path, v)
	}
	var real Version
	err := s.eachInFloor(root, skipped, func(path string, st fsx.Stat) {
		isCovered := false
		for ; len(layers) > 0 && fsx.Compare(layers[0].Path, path) <= 0; layers = layers[1:] {
			isCovered = layers[0].Path == path
			show(layers[0].Path, &layers[0].After)
		}
		if !isCovered {
			real = Version{
				Mode:   st.Mode,
				Size:   st.Size,
				Ino:    st.Ino,
				Ctime:  st.Ctime,
				Mtime:  st.Mtime,
				Source: fsx.Source{Rel: s.tree.Floor(path)},
			}
			show(path, &real)
		}
	})
	for i := range layers {
		show(layers[i].Path, &layers[i].After)
	}
	return cmp.Or(err, s.tree.lookup.Err())
}

// eachInFloor visits the floor's entries that can be copied, and are not hidden.
func (s *Scanner) eachInFloor(root Root, skipped map[string]int, visit func(path string, st fsx.Stat)) error {
	left := slices.DeleteFunc(slices.Concat(s.Hidden, s.Scratch), func(path string) bool {
		return !fsx.Beneath(path, root.Path)
	})
	// What is beneath an entry of the layers that is no plain directory doesn't show.
	enters := func(dir string) bool {
		e := s.tree.find(dir)
		_, isSkipped := skipped[dir]
		return !isSkipped && !slices.Contains(left, dir) && (e == nil || e.Flags&Opaque == 0 && e.After.Mode.IsDir())
	}
	add := func(path string, st fsx.Stat) {
		canCopy := st.IsDir() || st.IsRegular() || st.IsLink() || st.Type() == unix.S_IFIFO
		if canCopy && !slices.Contains(left, path) {
			visit(path, st)
		}
	}
	add(root.Path, fsx.Probe(s.tree.Floor(root.Path)))
	if !enters(root.Path) || !s.showsFloor(root.Path) {
		return nil
	}
	err := s.tree.walkFloor(root.Path, enters, add)
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}
