// Package testenv holds helpers that the tests of several packages share: temporary directories, descriptions of trees,
// and git's settings.
package testenv

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

// Dir returns the real path of a new directory in parent, or in the usual temporary directory if parent is "". The
// directory is removed when the test ends, even if it holds read-only directories.
func Dir(t testing.TB, parent string) string {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "ws-test-")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = fsx.RemoveAll(fsx.Disk, dir) })
	return dir
}

// Tree describes everything beneath root except .git, so that two trees can be compared as strings. Each line has an
// entry's name, mode and content.
func Tree(root string) (string, error) {
	var lines strings.Builder
	var failed error
	fmt.Fprintf(&lines, ". %o\n", fsx.Probe(root).Mode)
	err := fsx.Walk(root, func(path string, st fsx.Stat) bool {
		if fsx.Base(path) == ".git" {
			return false
		}
		var content string
		var err error
		if st.IsLink() {
			content, err = fsx.Readlink(path)
		} else if st.IsRegular() {
			err = fsx.Source{Rel: path}.Use(fsx.Disk, st.Size, func(r io.ReaderAt) error {
				hash, err := fsx.Stream(nil, r, st.Size)
				content = fmt.Sprintf("%d bytes, %x", st.Size, hash[:6])
				return err
			})
		}
		if err != nil {
			failed = err
		}
		fmt.Fprintf(&lines, "%q %o %q\n", path[len(root)+1:], st.Mode, content)
		return true
	})
	if err == nil {
		err = failed
	}
	return lines.String(), err
}
