//go:build unix

package union

import (
	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// madeUp serves a file that neither the project nor the workspace has in that form. If its content is "", the file
// appears to be missing.
type madeUp struct {
	tree    *Tree
	content string
	perm    fsx.Mode
}

func (m madeUp) Lstat(path string) (fsx.Stat, error) {
	if m.content == "" {
		return fsx.Stat{}, nil
	}
	st := fsx.Probe(path)
	st.Mode = fsx.Regular | m.perm
	st.Size = int64(len(m.content))
	return st, nil
}

func (m madeUp) Open(string, int) (fsx.File, error) {
	if m.content == "" {
		return nil, unix.ENOENT
	}
	file, name, err := m.tree.NewScratch()
	if err != nil {
		return nil, err
	}
	_ = fsx.Disk.Remove(name) // or else it goes with the directory
	if _, err := file.WriteAt([]byte(m.content), 0); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (madeUp) ReadDir(string) ([]string, error) { return nil, unix.ENOTDIR }
func (madeUp) Readlink(string) (string, error)  { return "", unix.EINVAL }
