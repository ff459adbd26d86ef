package overlay

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// copied is one entry of a copy as the task got it. The list of them is kept
// beside the copy, so that any later process can tell what changed.
type copied struct {
	Rel   string
	Mode  fsx.Mode
	Ino   uint64
	Ctime int64
	From  origin
}

// listingOf is the file that has that list.
func listingOf(root Root) string { return root.Upper + ".list" }

// leftIn is the file that has the rows which differ from those, as sealing found them. It spares the next run a walk.
func leftIn(root Root) string { return root.Upper + ".left" }

// A file of rows has this line, and then each row's name and numbers as in a manifest. Format 1 had them in gob.
const rowsMagic = "ws copy 1\n"

func readRows(file string) (rows []copied, _ error) {
	data, err := fsx.ReadFile(fsx.Disk, file)
	if vanished(err) {
		return nil, nil
	}
	if rest, isCurrent := bytes.CutPrefix(data, []byte(rowsMagic)); isCurrent {
		rows, err = decodeRows(rest)
	} else if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&rows)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w (%v)", file, ErrDamaged, err)
	}
	return rows, nil
}

func decodeRows(data []byte) ([]copied, error) {
	d := decoder{data: data}
	count := d.number()
	if count < 0 || count > int64(len(data)) {
		return nil, io.ErrUnexpectedEOF
	}
	rows := make([]copied, count)
	for i := range rows {
		rows[i] = copied{
			d.string(), fsx.Mode(d.number()), uint64(d.number()),
			d.number(), origin{d.number(), d.number(), d.number()},
		}
	}
	if d.broken {
		return nil, io.ErrUnexpectedEOF
	}
	return rows, nil
}

func writeRows(file string, rows []copied) error {
	data := append(make([]byte, 0, 96*len(rows)), rowsMagic...)
	data = binary.AppendVarint(data, int64(len(rows)))
	for _, row := range rows {
		data = appendString(data, row.Rel)
		for _, n := range []int64{int64(row.Mode), int64(row.Ino), row.Ctime, row.From.A, row.From.B, row.From.Time} {
			data = binary.AppendVarint(data, n)
		}
	}
	if err := fsx.WriteFile(fsx.Disk, file+".new", data, false); err != nil {
		return err
	}
	return fsx.Disk.Rename(file+".new", file, 0)
}

func walkCopy(root Root, visit func(rel string, st fsx.Stat)) error {
	st, err := fsx.Disk.Lstat(root.Upper)
	if err != nil || !st.IsDir() {
		return err
	}
	visit("", st)
	return fsx.WalkAhead(root.Upper, func(string) bool { return true }, func(path string, st fsx.Stat) {
		visit(path[len(root.Upper):], st)
	})
}

// copiedIn returns what a copy held when it was made, or else as of the scanner's listing.
// It is nil if it was never made.
func (s *Scanner) copiedIn(root Root) (listing []copied, _ error) {
	if s.Listing != nil {
		for _, row := range s.listedIn(root) {
			listing = append(listing, copied{
				Rel:   row.path[len(root.Path):],
				Mode:  row.mode,
				Ino:   row.ino,
				Ctime: row.ctime,
			})
		}
		return listing, nil
	}
	return readRows(listingOf(root))
}

// compareCopy lists what an upper directory would hold after the same task. isOver means that it can write no more.
func (s *Scanner) compareCopy(root Root, isOver bool) ([]found, error) {
	listing, err := s.copiedIn(root)
	if err != nil || listing == nil {
		return nil, err
	}
	var changes ancestry
	add := func(rel string, was fsx.Mode, st fsx.Stat, changed bool) {
		if !changed && !st.IsDir() && s.walked == nil {
			return // as most are
		}
		f := found{path: root.Path + rel, dir: root.Upper, rel: rel, st: st, inCopy: true, was: was}
		if st.Exists() {
			s.noteWalked(&f)
		}
		if !s.inScratch(root, f.path) {
			changes.add(f, changed)
		}
	}
	left, err := differences(root, listing, func(rel string, st fsx.Stat) {
		if st.Type() == unix.S_IFSOCK {
			return // it is dead without its process
		}
		for ; len(listing) > 0 && listing[0].Rel != rel && fsx.Compare(listing[0].Rel, rel) < 0; listing = listing[1:] {
			add(listing[0].Rel, listing[0].Mode, fsx.Stat{}, true)
		}
		var was copied
		if len(listing) > 0 && listing[0].Rel == rel {
			was = listing[0]
			listing = listing[1:]
		}
		rewritten := !st.IsDir() && (was.Ino != st.Ino || was.Ctime != st.Ctime)
		if s.isStandIn(root, rel) {
			add(rel, was.Mode, st, false)
			return
		}
		// An overlay would have copied up a database in order to write its log.
		add(rel, was.Mode, st, was.Mode != st.Mode || rewritten || hasLog(st, root.Upper, rel))
	})
	for _, gone := range listing {
		add(gone.Rel, gone.Mode, fsx.Stat{}, true)
	}
	if err == nil && isOver && s.Listing == nil {
		_ = writeRows(leftIn(root), left) // or the next run walks
	}
	return changes.list, err
}

// isStandIn reports whether a file of a copy has the content that stands in for its own. That must never become real.
func (s *Scanner) isStandIn(root Root, rel string) bool {
	if len(s.StandIns) == 0 {
		return false
	}
	content, listed := s.StandIns[root.Path+rel]
	if !listed || fsx.Probe(root.Upper+rel).Size != int64(len(content)) {
		return false
	}
	data, _ := fsx.ReadFile(fsx.Disk, root.Upper+rel) // then it is something else
	return string(data) == content
}

// inScratch reports whether path is within one of the scratch paths beneath root.
func (s *Scanner) inScratch(root Root, path string) bool {
	return slices.ContainsFunc(s.Scratch, func(dir string) bool {
		return fsx.Beneath(dir, root.Path) && fsx.Within(path, dir)
	})
}
