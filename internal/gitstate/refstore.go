//go:build unix

package gitstate

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/text"
)

// refStore reads the refs and logs of a real git directory. In either of git's
// two storages they are files here, so that one merge serves both.
type refStore struct {
	dir    string
	tables *tables // nil unless it is a reftable repository
	list   fsx.Stat
	err    error               // from reading the tables
	seen   map[string]seenFile // by their names in dir
}

// seenFile is the index or a file that holds refs, as it was when it was first read.
type seenFile struct {
	version overlay.Version
	stat    fsx.Stat
}

// refStores holds those that were opened, by directory, so that a merge sees one state of each.
type refStores map[string]*refStore

func (all refStores) at(dir string) *refStore {
	if all[dir] == nil {
		all[dir] = openRefStore(dir)
	}
	return all[dir]
}

func openRefStore(dir string) *refStore {
	s := &refStore{dir: dir, seen: map[string]seenFile{}}
	real := snapshot(func(path string) overlay.Version {
		data, err := fsx.ReadFile(fsx.Disk, path)
		v := overlay.WithData(fsx.Probe(path).Mode, data)
		v.Unknown = err != nil
		return v
	})
	// Git deletes tables when it compacts them, so a reader may have to start again.
	for range 5 {
		s.list = fsx.Probe(dir + "/" + tablesList)
		if !s.list.Exists() {
			return s
		}
		s.tables, s.err = real.tables(dir)
		if s.err == nil {
			return s
		}
	}
	s.err = fmt.Errorf("reading the refs of %s: %w", text.Path(dir), s.err)
	return s
}

// inTables reports whether what would be the file rel is a record in the tables.
func (s *refStore) inTables(rel string) bool {
	return s.tables != nil && (fsx.Within(rel, "refs") || fsx.Within(rel, "logs") || isRootRef(rel))
}

// isRootRef reports whether a name is that of a ref outside refs/ which git keeps with the others.
func isRootRef(name string) bool {
	if name == "FETCH_HEAD" || name == "MERGE_HEAD" || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-") != "" {
		return false
	}
	irregular := []string{
		"HEAD",
		"AUTO_MERGE",
		"BISECT_EXPECTED_REV",
		"NOTES_MERGE_PARTIAL",
		"NOTES_MERGE_REF",
		"MERGE_AUTOSTASH",
	}
	return strings.HasSuffix(name, "_HEAD") || slices.Contains(irregular, name)
}

// file is overlay.Real for a path in the directory. A record has no Stat.
func (s *refStore) file(rel string, known overlay.Version) (overlay.Version, fsx.Stat, error) {
	if !s.inTables(rel) && (rel == "HEAD" || rel == "packed-refs" || rel == "index" || isRef(rel)) {
		return s.readOnce(rel)
	}
	if !s.inTables(rel) {
		return overlay.Real(s.dir+"/"+rel, known)
	}
	if s.err != nil {
		return overlay.Version{}, fsx.Stat{}, s.err
	}
	name, isLog := strings.CutPrefix(rel, "logs/")
	if !isLog {
		return oneLine(s.tables.refs[rel]), fsx.Stat{}, nil
	}
	logs, err := s.tables.logs()
	return holding(logs[name]), fsx.Stat{}, err
}

// readOnce gives the same answer each time. If the user commits during a merge that has found
// no conflict, their commit must not then be noted as the one that the task built on.
func (s *refStore) readOnce(rel string) (overlay.Version, fsx.Stat, error) {
	if seen, isSeen := s.seen[rel]; isSeen {
		return seen.version, seen.stat, nil
	}
	path := s.dir + "/" + rel
	v, st, err := overlay.Real(path, overlay.Version{})
	if err == nil && v.Mode.IsRegular() {
		v.Source.Data, err = v.Read()
	}
	if errors.Is(err, overlay.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		return s.readOnce(rel) // git has just replaced or removed it
	}
	if err != nil {
		return v, st, err
	}
	if !st.Exists() && fsx.Probe(s.dir+"/packed-refs") != s.seen["packed-refs"].stat {
		delete(s.seen, "packed-refs") // git may have packed this ref since
	}
	s.seen[rel] = seenFile{v, st}
	return v, st, nil
}

// has reports whether there is a file at rel.
func (s *refStore) has(rel string) bool {
	if !s.inTables(rel) {
		return fsx.Probe(s.dir + "/" + rel).IsRegular()
	}
	v, _, _ := s.file(rel, overlay.Version{}) // whoever needs it gets the error
	return v.Mode.Exists()
}

// head returns what HEAD says; "" if it can't be read.
func (s *refStore) head() string {
	v, _, _ := s.file("HEAD", overlay.Version{})
	return value(v)
}

// ref returns a ref's value, and when the file that holds it was written.
func (s *refStore) ref(name string) (target string, written int64, _ error) {
	if s.tables != nil {
		return s.tables.refs[name], s.list.Mtime, s.err
	}
	loose, _, err := s.readOnce(name)
	if err != nil || loose.Mode.IsRegular() {
		return value(loose), loose.Mtime, err
	}
	packed, st, err := s.readOnce("packed-refs")
	return packedRef(packed.Source.Data, name), st.Mtime, err
}
