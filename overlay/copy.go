package overlay

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// copyRow describes one file of a copied root as the task got the file. The rows are kept beside the copy, so that any
// later process can tell what has changed. Format 1 stored the rows with gob, which goes by the names of these fields.
type copyRow struct {
	Rel   string
	Mode  fsx.Mode
	Ino   uint64
	Ctime int64
	From  fingerprint
}

// rowsFile returns the name of the file that holds a copy's rows.
func rowsFile(root Root) string { return root.Upper + ".list" }

// differencesFile returns the name of the file in which sealing notes the rows that the task has changed. That file
// spares the next run a walk of the copy.
func differencesFile(root Root) string { return root.Upper + ".left" }

// rowsMagic starts a file of rows. The count follows, and then each row's name and numbers, encoded as in a manifest.
const rowsMagic = "ws copy 1\n"

func readRows(file string) (rows []copyRow, _ error) {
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

func decodeRows(data []byte) ([]copyRow, error) {
	d := decoder{data: data}
	count := d.number()
	if count < 0 || count > int64(len(data)) {
		return nil, io.ErrUnexpectedEOF
	}
	rows := make([]copyRow, count)
	for i := range rows {
		rows[i] = copyRow{
			d.string(), fsx.Mode(d.number()), uint64(d.number()),
			d.number(), fingerprint{d.number(), d.number(), d.number()},
		}
	}
	if d.broken {
		return nil, io.ErrUnexpectedEOF
	}
	return rows, nil
}

func writeRows(file string, rows []copyRow) error {
	data := append(make([]byte, 0, 96*len(rows)), rowsMagic...)
	data = binary.AppendVarint(data, int64(len(rows)))
	for _, row := range rows {
		data = appendString(data, row.Rel)
		for _, n := range []int64{int64(row.Mode), int64(row.Ino), row.Ctime, row.From.A, row.From.B, row.From.Time} {
			data = binary.AppendVarint(data, n)
		}
	}
	return fsx.ReplaceFile(file, data, 0o600, false)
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

// copiedIn returns what a copy held as of the scanner's Listing, or without a Listing when the copy was made. It
// returns nil if the copy was never made.
func (s *Scanner) copiedIn(root Root) (listing []copyRow, _ error) {
	if s.Listing != nil {
		for _, row := range s.listedIn(root) {
			rel := row.path[len(root.Path):]
			listing = append(listing, copyRow{Rel: rel, Mode: row.mode, Ino: row.ino, Ctime: row.ctime})
		}
		return listing, nil
	}
	return readRows(rowsFile(root))
}

// compareCopy lists the changes in a copied root, as an upper directory would hold them after the same task. isOver
// means that the task can write no more.
func (s *Scanner) compareCopy(root Root, isOver bool) ([]found, error) {
	listing, err := s.copiedIn(root)
	if err != nil || listing == nil {
		return nil, err
	}
	var changes ancestry
	add := func(rel string, was fsx.Mode, st fsx.Stat, changed bool) {
		if !changed && !st.IsDir() && s.walked == nil {
			return // most files are unchanged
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
		var was copyRow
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
		_ = writeRows(differencesFile(root), left) // or the next run walks
	}
	return changes.list, err
}

// isStandIn reports whether a file of a copy still holds the stand-in that ws put there. A stand-in must never be
// applied to the real file.
func (s *Scanner) isStandIn(root Root, rel string) bool {
	if len(s.StandIns) == 0 {
		return false
	}
	content, listed := s.StandIns[root.Path+rel]
	if !listed || fsx.Probe(root.Upper+rel).Size != int64(len(content)) {
		return false
	}
	data, _ := fsx.ReadFile(fsx.Disk, root.Upper+rel) // an unreadable file is not the stand-in
	return string(data) == content
}

// inScratch reports whether path is within one of the scratch paths beneath root.
func (s *Scanner) inScratch(root Root, path string) bool {
	return slices.ContainsFunc(s.Scratch, func(dir string) bool {
		return fsx.Beneath(dir, root.Path) && fsx.Within(path, dir)
	})
}
