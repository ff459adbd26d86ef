//go:build linux

package workspace

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// A record names the first few paths of a change. If there are more, all go in a
// file of their own, so that a large change does not slow every later read of the
// journal. The file is compressed and holds the paths, each ended by a NUL. Its name
// is NUMBER-HASH: that of a record in the same segment, and the SHA-256 of the file.
const pathsInRecord = 10

func (p *Project) pathLists() string { return p.store.Dir + "/paths" }

func pathsOf(entries []overlay.Entry) []string {
	paths := make([]string, len(entries))
	for i := range entries {
		paths[i] = entries[i].Path
	}
	return paths
}

// summarize notes in an event which paths changed.
func (e *event) summarize(root string, paths []string) {
	e.Changed = len(paths)
	e.allPaths = make([]string, len(paths))
	for i, path := range paths {
		e.allPaths[i] = strings.TrimPrefix(path, root+"/")
	}
	e.Paths = text.Convert[text.Raw](e.allPaths[:min(len(paths), pathsInRecord)])
}

// storePaths writes the event's list of paths, if it needs one.
func (l *ledger) storePaths(e *event) error {
	if len(e.allPaths) <= pathsInRecord {
		return nil
	}
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = writer.Write(gitstate.Joined(e.allPaths)) // a bytes.Buffer takes anything
	writer.Close()
	dir := l.project.pathLists()
	name := fmt.Sprintf("%d-%x", l.next(), sha256.Sum256(packed.Bytes()))
	if err := fsx.MkdirAll(fsx.Disk, dir); err != nil {
		return err
	}
	if err := fsx.WriteFile(fsx.Disk, dir+"/"+name, packed.Bytes(), false); err != nil {
		return err
	}
	e.PathList = name
	return nil
}

// loadPaths returns all the paths that an event names. With an error, it returns the first few.
func (p *Project) loadPaths(e event) ([]string, error) {
	first := text.Convert[string](e.Paths)
	if e.PathList == "" {
		return first, nil
	}
	file := p.pathLists() + "/" + e.PathList
	packed, err := fsx.ReadFile(fsx.Disk, file)
	if err != nil {
		return first, err
	}
	if !strings.HasSuffix(e.PathList, fmt.Sprintf("-%x", sha256.Sum256(packed))) {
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

// expirePathLists deletes the lists of records that the journal no longer has.
func (l *ledger) expirePathLists() error {
	oldest, err := l.log.Oldest()
	if err != nil {
		return err
	}
	lists, err := fsx.List(l.project.pathLists())
	for _, list := range lists {
		digits, _, _ := strings.Cut(list.Name, "-")
		if number, _ := strconv.ParseInt(digits, 10, 64); number < oldest {
			err = errors.Join(err, l.trash(l.project.pathLists()+"/"+list.Name))
		}
	}
	return err
}
