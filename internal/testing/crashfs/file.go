package crashfs

import (
	"bytes"
	"io"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

type file struct {
	fs   *FS
	node *node
	path string
}

func (f *file) do(name string, writes bool, body func()) error {
	return f.fs.do(Op{name, f.path, writes}, func() error {
		body()
		return nil
	})
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.do("read", false, func() { n, _ = bytes.NewReader(f.node.content()).ReadAt(p, offset) })
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteAt writes half of p when it is made to fail, as on a disk that fills up.
func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	write := func() {
		data := resized(f.node.content(), max(len(f.node.content()), int(offset)+len(p)))
		copy(data[offset:], p)
		f.fs.setContent(f.node, data)
	}
	err := f.do("write", true, write)
	if err != nil {
		f.fs.mu.Lock()
		defer f.fs.mu.Unlock()
		p = p[:len(p)/2]
		write()
	}
	return len(p), err
}

func (f *file) Truncate(size int64) error {
	return f.do("truncate", true, func() { f.fs.setContent(f.node, resized(f.node.content(), int(size))) })
}

func (f *file) Stat() (st fsx.Stat, err error) {
	err = f.do("stat", false, func() { st = f.node.stat() })
	return st, err
}

func (f *file) Xattrs() map[string][]byte {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return maps.Clone(f.node.meta().xattrs)
}

// SetAttrs leaves the owner as it is.
func (f *file) SetAttrs(a fsx.Attrs) error {
	return f.do("setattr", true, func() {
		f.node.setMeta(func(m *meta) {
			if !m.mode.IsLink() {
				m.mode = m.mode.Type() | a.Mode.Perm()
			}
			if a.Mtime != 0 {
				m.mtime = a.Mtime
			}
			if len(a.Xattrs) > 0 {
				m.xattrs = maps.Clone(a.Xattrs)
			}
		})
	})
}

func (f *file) Sync() error {
	return f.do("sync", true, func() {
		f.node.sync()
		f.fs.store(func(c change) bool {
			return slices.ContainsFunc(c.edits, func(e edit) bool { return e.dir == f.node.ino })
		})
	})
}

func (f *file) NextData(offset int64) int64 { return offset }
func (f *file) Close() error                { return f.do("close", false, func() {}) }
