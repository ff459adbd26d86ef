package overlay

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"sort"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/sqlite"
)

// Listing is the metadata of every file that a run's roots held at one instant, sorted by path. A Scanner that has a
// Listing reports only what has changed since that instant.
type Listing []listed

// listed is one row of a Listing.
type listed struct {
	path   string
	mode   fsx.Mode // 0 for a whiteout
	ino    uint64
	ctime  int64 // 0 if the file can change without that showing
	opaque bool
}

func (f *found) listed() listed { return listed{f.path, f.st.Mode, f.st.Ino, f.st.Ctime, f.opaque} }

// matches reports whether nothing has happened to a file between two rows. A change inside a directory does not count
// as a change of the directory.
func (was listed) matches(now listed) bool {
	same := was.mode == now.mode && was.ino == now.ino && was.opaque == now.opaque
	return same && (now.mode.IsDir() || !now.mode.Exists() || was.ctime == now.ctime)
}

func (l Listing) find(path string) *listed {
	if at := l.search(path); at < len(l) && l[at].path == path {
		return &l[at]
	}
	return nil
}

// listedIn returns the rows of one root.
func (s *Scanner) listedIn(root Root) Listing {
	rows := s.Listing.within(root.Path)
	for _, other := range s.Roots {
		if fsx.Beneath(other.Path, root.Path) {
			inner := rows.within(other.Path)
			start := rows.search(other.Path)
			rows = slices.Concat(rows[:start], rows[start+len(inner):])
		}
	}
	return rows
}

func (l Listing) search(path string) int {
	at, _ := slices.BinarySearchFunc(l, path, func(row listed, path string) int { return fsx.Compare(row.path, path) })
	return at
}

func (l Listing) within(dir string) Listing {
	l = l[l.search(dir):]
	return l[:sort.Search(len(l), func(i int) bool { return !fsx.Within(l[i].path, dir) })]
}

// sinceListing returns the entries of an upper directory that differ from the listing, and the directories around them.
func (s *Scanner) sinceListing(root Root) ([]found, error) {
	rows := s.listedIn(root)
	var changes ancestry
	replaced := "\x00" // a directory that is not the one which was listed
	err := s.walkEach(root, root.Upper, "", func(f *found) {
		s.noteWalked(f)
		for ; len(rows) > 0 && rows[0].path != f.path && fsx.Compare(rows[0].path, f.path) < 0; rows = rows[1:] {
			changes.addGone(rows[0])
		}
		var was listed
		if len(rows) > 0 && rows[0].path == f.path {
			was = rows[0]
			rows = rows[1:]
		}
		if f.isSkipped {
			inside := rows.within(f.path)
			s.walked = append(s.walked, inside...)
			rows = rows[len(inside):]
		}
		inReplaced := fsx.Beneath(f.path, replaced)
		changed := was.path == "" || inReplaced || !was.matches(f.listed()) || hasLog(f.st, f.dir, f.rel)
		if f.st.IsDir() && was.ino == f.st.Ino && was.opaque == f.opaque && !inReplaced {
			f.opaque = false // all that it hides is known to be gone
		} else if f.opaque && !inReplaced {
			replaced = f.path
		}
		if was.path == "" && f.st.IsDir() && !f.opaque {
			// A directory is no change just because it leads to a cache, or to a file that has been written.
			changed = !s.leadsToSkipped(f.path) && (inReplaced || !s.isPlainCopy(f))
		}
		changes.add(*f, changed)
	})
	for _, row := range rows {
		changes.addGone(row)
	}
	return changes.list, err
}

// isPlainCopy reports whether overlayfs has copied up a directory of the project, which still has its mode.
func (s *Scanner) isPlainCopy(f *found) bool {
	return fsx.Within(f.path, s.Store.Project) && f.hasOrigin() && f.st.Mode == s.RootMode(f.path)
}

// hasLog reports whether a file may be a SQLite database with a log. Such a file is sealed with its log even if the
// file has not changed.
func hasLog(st fsx.Stat, dir, rel string) bool {
	return st.IsRegular() && sqlite.Fits(st.Size) && fsx.Probe(dir+rel+sqlite.Log).Size > 0
}

// ancestry collects the changed entries, which must come in order, together with their parent directories.
type ancestry struct {
	list     []found
	unlisted []found // the directories above the current entry that are not in list yet
}

func (a *ancestry) add(f found, changed bool) {
	for len(a.unlisted) > 0 && !fsx.Beneath(f.path, a.unlisted[len(a.unlisted)-1].path) {
		a.unlisted = a.unlisted[:len(a.unlisted)-1]
	}
	switch {
	case changed:
		a.list = append(a.list, a.unlisted...)
		a.list = append(a.list, f)
		a.unlisted = nil
	case f.st.IsDir():
		f.isOnlyParent = true
		a.unlisted = append(a.unlisted, f)
	}
}

func (a *ancestry) addGone(row listed) {
	if row.mode.Exists() {
		a.add(found{path: row.path}, true)
	}
}

// Distrust makes the next scan read the files at paths again. A file that a process has mapped, or is writing to in the
// background, can change and keep its times.
func (l Listing) Distrust(paths []string) {
	for _, path := range paths {
		if row := l.find(path); row != nil {
			row.ctime = 0
		}
	}
}

// Latest returns the latest ctime in the listing. The task must not resume within that tick of the file clock, or its
// next write could go unnoticed.
func (l Listing) Latest() (ctime int64) {
	for _, row := range l {
		ctime = max(ctime, row.ctime)
	}
	return ctime
}

// Except returns a copy of l in which paths have their rows from older, so that the next scan still reports those paths
// as changed.
func (l Listing) Except(older Listing, paths map[string]bool) Listing {
	rows := make(Listing, 0, len(l))
	for _, path := range slices.SortedFunc(maps.Keys(paths), fsx.Compare) {
		at := l.search(path)
		rows = append(rows, l[:at]...)
		if l = l[at:]; len(l) > 0 && l[0].path == path {
			l = l[1:]
		}
		if was := older.find(path); was != nil {
			rows = append(rows, *was)
		}
	}
	return append(rows, l...)
}

func (l Listing) sort() {
	slices.SortFunc(l, func(a, b listed) int { return fsx.Compare(a.path, b.path) })
}

// Encode returns the listing as it is stored: rows of varints and strings, as in a manifest, and then their CRC-32.
func (l Listing) Encode() []byte {
	b := make([]byte, 0, 96*len(l))
	for _, row := range l {
		b = appendString(b, row.path)
		opaque := int64(0)
		if row.opaque {
			opaque = 1
		}
		for _, n := range []int64{int64(row.mode), int64(row.ino), row.ctime, opaque} {
			b = binary.AppendVarint(b, n)
		}
	}
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// DecodeListing reads what Encode returned. The result is never nil.
func DecodeListing(data []byte) (Listing, error) {
	end := len(data) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return nil, ErrDamaged
	}
	const typicalRow = 64 // bytes
	l := make(Listing, 0, end/typicalRow)
	for d := (decoder{data: data[:end]}); len(d.data) > 0 && !d.broken; {
		l = append(l, listed{d.string(), fsx.Mode(d.number()), uint64(d.number()), d.number(), d.number() != 0})
	}
	return l, nil
}

// DistrustingAs distrusts in l the files that are distrusted in older, and returns l. See Distrust.
func (l Listing) DistrustingAs(older Listing) Listing {
	for _, was := range older {
		if was.ctime != 0 || !was.mode.IsRegular() {
			continue
		}
		if row := l.find(was.path); row != nil && row.ino == was.ino {
			row.ctime = 0
		}
	}
	return l
}

// markParents marks the directories in an upper directory that have not changed themselves, and were copied up only as
// parents.
func (s *Scanner) markParents(upper []found) []found {
	for i := range upper {
		f := &upper[i]
		f.isOnlyParent = s.walked != nil && f.st.IsDir() && !f.opaque && f.st.Mode == s.RootMode(f.path)
	}
	return upper
}

// HasFile reports whether the listing has a regular file whose path passes test.
func (l Listing) HasFile(test func(path string) bool) bool {
	return slices.ContainsFunc(l, func(row listed) bool { return row.mode.IsRegular() && test(row.path) })
}

// Outside returns the listed paths that are not directories, and that are within none of dirs.
func (l Listing) Outside(dirs []string) (paths []string) {
	for len(l) > 0 {
		if at := slices.IndexFunc(dirs, func(dir string) bool { return fsx.Within(l[0].path, dir) }); at >= 0 {
			l = l[l.search(dirs[at])+len(l.within(dirs[at])):]
			continue
		}
		if !l[0].mode.IsDir() {
			paths = append(paths, l[0].path)
		}
		l = l[1:]
	}
	return paths
}
