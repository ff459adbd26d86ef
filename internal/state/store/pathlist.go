package store

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
)

// pathsInRecord is how many paths of a change its record names. If there are more, all of them go in a file of their
// own, so that a large change does not slow every later read of the journal. The file is compressed, and holds the
// paths, each ended by a NUL. Its name is NUMBER-HASH: the number of a record in the same segment, and the SHA-256 of
// the file.
const pathsInRecord = 10

func (s *Store) pathLists() string { return s.dir + "/paths" }

// storePaths puts the first few of a record's paths in the record. If there are more, it writes them all to a list.
func (l *Ledger) storePaths(r *record) error {
	names := make([]string, len(r.allPaths))
	for i, path := range r.allPaths {
		names[i] = strings.TrimPrefix(path, l.store.Project+"/")
	}
	r.Changed = max(r.Changed, len(names))
	r.Paths = text.Convert[text.Raw](names[:min(len(names), pathsInRecord)])
	if len(names) <= pathsInRecord {
		return nil
	}
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = writer.Write(gitcmd.Joined(names)) // a bytes.Buffer takes anything
	writer.Close()
	dir := l.store.pathLists()
	name := fmt.Sprintf("%d-%x", l.next(), sha256.Sum256(packed.Bytes()))
	if err := fsx.MkdirAll(l.store.fs, dir); err != nil {
		return err
	}
	if err := fsx.WriteFile(l.store.fs, dir+"/"+name, packed.Bytes(), false); err != nil {
		return err
	}
	r.PathList = name
	return nil
}

// loadPaths returns all the paths that a record names. With an error, it returns the first few.
func (s *Store) loadPaths(r record) ([]string, error) {
	first := text.Convert[string](r.Paths)
	if r.PathList == "" {
		return first, nil
	}
	file := s.pathLists() + "/" + r.PathList
	packed, err := fsx.ReadFile(s.fs, file)
	if err != nil {
		return first, err
	}
	if !strings.HasSuffix(r.PathList, fmt.Sprintf("-%x", sha256.Sum256(packed))) {
		return first, fmt.Errorf("%s is not the list of paths that was recorded", file)
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return first, err
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		return first, err
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00"), nil
}

// expirePathLists moves to the trash the lists whose records have expired.
func (l *Ledger) expirePathLists() error {
	oldest, err := l.log.Oldest()
	if err != nil {
		return err
	}
	lists, err := l.store.list(l.store.pathLists())
	for _, list := range lists {
		digits, _, _ := strings.Cut(list.Name, "-")
		number, _ := strconv.ParseInt(digits, 10, 64)
		if number < oldest {
			err = errors.Join(err, l.store.trash(l.store.pathLists()+"/"+list.Name))
		}
	}
	return err
}
