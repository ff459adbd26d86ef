package overlay

import (
	"errors"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// Scan is the result of one pass over the roots of a run, made while nothing was writing to the roots.
type Scan struct {
	Listing Listing // all that the roots held
	// Skipped lists the directories whose contents were not looked at. Listing has the earlier rows for those.
	Skipped []string
	found   []found
}

// Scan finds what has changed since the scanner's Listing, or without a Listing since the run began. It looks at
// metadata, and does not hash the files.
//
// Scan need not look at the contents of the directories that skip accepts. skip may be nil, and is
// called from any goroutine. A scan that has skipped anything can't be sealed.
func (s *Scanner) Scan(skip func(dir string) bool) (Scan, error) {
	s.skip, s.skipped = skip, nil
	s.walked = make(Listing, 0, len(s.Listing)+16)
	defer func() { s.walked, s.skip = nil, nil }()
	list, err := s.findAll("")
	if len(list) > 0 { // most commands in a warm sandbox change nothing, and the stack may be large
		_ = s.loadTree() // a later call of loadTree reports any error
	}
	s.walked.sort()
	return Scan{Listing: s.walked, Skipped: s.skipped, found: list}, err
}

// Changed returns the paths that have changed, without the directories that are only their parents.
func (scan Scan) Changed() map[string]bool {
	paths := map[string]bool{}
	for _, f := range scan.found {
		if !f.isOnlyParent {
			paths[f.path] = true
		}
	}
	return paths
}

// Files returns, for the path of each changed regular file, the file's name on disk.
func (scan Scan) Files() map[string]string {
	files := map[string]string{}
	for _, f := range scan.found {
		if f.st.IsRegular() {
			files[f.path] = f.dir + f.rel
		}
	}
	return files
}

// Shrunk is like Files, but returns only the files that are shorter than in the stack of s, or that are empty while the
// real file is not.
func (scan Scan) Shrunk(s *Scanner) map[string]string {
	files := map[string]string{}
	for _, f := range scan.found {
		if !f.st.IsRegular() {
			continue
		}
		if f.st.Size < s.tree.Size(f.path) || f.st.Size == 0 && fsx.Probe(f.path).Size > 0 {
			files[f.path] = f.dir + f.rel
		}
	}
	return files
}

// EmptySince is like Files, but returns only the empty files whose ctime is at least since.
func (scan Scan) EmptySince(since int64) map[string]string {
	files := map[string]string{}
	for _, f := range scan.found {
		if f.st.IsRegular() && f.st.Size == 0 && f.st.Ctime >= since {
			files[f.path] = f.dir + f.rel
		}
	}
	return files
}

// Without returns the scan without the changes for which test is true. test gets the path, the file's name on disk and
// its metadata. A directory stays if any change beneath it stays.
func (scan Scan) Without(test func(path, file string, st fsx.Stat) bool) Scan {
	var kept []found
	for _, f := range slices.Backward(scan.found) {
		leadsToKept := len(kept) > 0 && fsx.Beneath(kept[len(kept)-1].path, f.path)
		if leadsToKept || !test(f.path, f.dir+f.rel, f.st) {
			kept = append(kept, f)
		}
	}
	slices.Reverse(kept)
	return Scan{Listing: scan.Listing, Skipped: scan.Skipped, found: kept}
}

// Checkpoint makes the layer id from a scan, and returns the layer and its entries. Unlike Seal, it leaves the roots as
// they are. The layer has copies of the changed files, or hard links if ended says that nothing will write to the files
// again.
func (s *Scanner) Checkpoint(scan Scan, id string, ended bool, amend Amend) (Layer, []Entry, error) {
	if len(scan.Skipped) > 0 {
		return Layer{}, nil, errors.New("a checkpoint needs a scan of all the task's files")
	}
	put := s.Store.placeLeaf
	if !ended {
		put = s.Store.placeCopy
	}
	place := func(entries []Entry) error { return newBuilder(s.Store.files(id), s.tree.lookup).place(entries, put) }
	layer, entries, err := s.seal(scan.found, id, ended, amend, place)
	if err != nil {
		return Layer{}, nil, errors.Join(err, fsx.RemoveAll(fsx.Disk, s.Store.Path(id)))
	}
	return layer, entries, nil
}

// placeCopy copies an entry's file into the layer at root. A hard link would not do, since the task goes on writing to
// the file.
func (s Store) placeCopy(root string, e *Entry) error {
	if !e.After.Mode.IsRegular() {
		return s.placeSpecial(root, e)
	}
	source := fsx.Source{Dir: root, Rel: e.Path}
	err := copyLeaf(source.File(), e.After)
	if err == nil {
		// What the kernel was still writing when the task stopped may have arrived since it was hashed.
		found := e.After
		e.After, err = Describe(source, fsx.Probe(source.File()))
		e.After.Attrs = found.Attrs
		e.After.Twin = found.Twin
	}
	e.After.Ino = 0
	e.After.Ctime = 0
	return err
}

// placeSpecial puts a link, a FIFO or a whiteout into the layer at root. It makes no hard link, which would change the
// ctime by which the next scan recognises the task's link or FIFO.
func (s Store) placeSpecial(root string, e *Entry) error {
	if !e.After.Mode.Exists() {
		return s.placeLeaf(root, e)
	}
	err := write(root+e.Path, e.After)
	e.After.Source = fsx.Source{Dir: root, Rel: e.Path}
	return err
}

// Listed returns the scanner's Listing, or without a Listing what the roots held when the task got them.
func (s *Scanner) Listed() (listing Listing, _ error) {
	if s.Listing != nil {
		return s.Listing, nil
	}
	for _, root := range s.Roots {
		if !root.Copied {
			continue // an upper directory starts empty
		}
		copies, err := s.copiedIn(root)
		if err != nil {
			return nil, err
		}
		for _, c := range copies {
			listing = append(listing, listed{path: root.Path + c.Rel, mode: c.Mode, ino: c.Ino, ctime: c.Ctime})
		}
	}
	listing.sort()
	return listing, nil
}
