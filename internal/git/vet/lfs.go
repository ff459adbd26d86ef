package vet

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/overlay"
)

// Git LFS stores a file's content beside the objects, under a name that a small blob, the pointer, holds. A task gets
// such a file only if the task has a pointer to it.

func usesLFS(dir string) bool { return fsx.Probe(dir + "/lfs/objects").IsDir() }

func largePath(dir, name string) string {
	return dir + "/lfs/objects/" + name[:2] + "/" + name[2:4] + "/" + name
}

// notePointers adds to p.large the names that the pointers among some objects hold.
func (p *packer) notePointers(objects []string) error {
	const start, nameLength, largestPointer = "version https://git-lfs.github.com/spec/", 64, 1024
	if len(objects) == 0 || !usesLFS(p.dir) {
		return nil
	}
	rows, err := p.git().Run(p.ctx, gitcmd.Lines(objects), "cat-file", "--buffer", "--batch-check")
	if err != nil {
		return err
	}
	var small []string
	for row := range strings.Lines(rows) {
		blob, size, isBlob := strings.Cut(strings.TrimSpace(row), " blob ")
		if n, _ := strconv.Atoi(size); isBlob && n < largestPointer {
			small = append(small, blob)
		}
	}
	return p.git().Stream(p.ctx, gitcmd.Lines(small), func(out *bufio.Reader) error {
		for range small {
			header, headerErr := out.ReadString('\n')
			_, size, _ := strings.Cut(strings.TrimSpace(header), " blob ")
			n, sizeErr := strconv.Atoi(size)
			content := make([]byte, n+1) // git ends the content with a newline
			_, err := io.ReadFull(out, content)
			if err := cmp.Or(headerErr, sizeErr, err); err != nil {
				return err
			}
			_, rest, _ := strings.Cut(string(content), "\noid sha256:")
			name, _, _ := strings.Cut(rest, "\n")
			isName := len(name) == nameLength && strings.Trim(name, "0123456789abcdef") == ""
			if strings.HasPrefix(string(content), start) && isName {
				p.large = append(p.large, name)
			}
		}
		return nil
	}, "cat-file", "--buffer", "--batch")
}

// storedLarge returns the sorted paths of the files that LFS has in the git directory dir, among those with some names.
func storedLarge(dir string, names []string) (paths []string) {
	for _, name := range names {
		if path := largePath(dir, name); fsx.Probe(path).IsRegular() {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// largeFiles returns an entry for each of some files of LFS. known has sorted entries that were made earlier.
func (p *packer) largeFiles(paths []string, known []overlay.Entry) ([]overlay.Entry, error) {
	files := make([]overlay.Entry, len(paths))
	err := fsx.Parallel(len(paths), func(i int) (err error) {
		if e := overlay.Find(known, paths[i]); e != nil {
			files[i] = *e
		} else {
			files[i], err = p.linked(paths[i])
		}
		return err
	})
	return slices.DeleteFunc(files, func(e overlay.Entry) bool { return !e.After.Mode.IsRegular() }), err
}
