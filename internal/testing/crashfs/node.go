package crashfs

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// node is an inode. metas and contents are histories: the first item is what the disk has stored, and the last is what
// programs see. Items never change, so that clones can share them.
type node struct {
	ino, volume     uint64
	metas           []meta
	contents        [][]byte
	entries, stored map[string]uint64
}

type meta struct {
	mode   fsx.Mode
	mtime  int64
	xattrs map[string][]byte
}

func (f *FS) newNode(mode fsx.Mode, volume uint64) *node {
	f.clock++
	n := &node{
		ino:      uint64(len(f.nodes)),
		volume:   volume,
		metas:    []meta{{mode: mode, mtime: f.clock}},
		contents: [][]byte{nil},
	}
	if mode.IsDir() {
		n.entries, n.stored = map[string]uint64{}, map[string]uint64{}
	}
	f.nodes = append(f.nodes, n)
	return n
}

func (n *node) meta() meta      { return n.metas[len(n.metas)-1] }
func (n *node) content() []byte { return n.contents[len(n.contents)-1] }
func (n *node) writable() bool  { return n.meta().mode&0o200 != 0 }

func (n *node) stat() fsx.Stat {
	m := n.meta()
	return fsx.Stat{
		Mode: m.mode, UID: uid, GID: gid, Ino: n.ino,
		Size: int64(len(n.content())), Mtime: m.mtime, Volume: fsx.Volume{Mount: n.volume},
	}
}

func (n *node) setMeta(alter func(*meta)) {
	m := n.meta()
	alter(&m)
	n.metas = append(slices.Clip(n.metas), m)
}

func (f *FS) setContent(n *node, data []byte) {
	f.clock++
	n.contents = append(slices.Clip(n.contents), data)
	n.setMeta(func(m *meta) { m.mtime = f.clock })
}

func (n *node) sync() {
	n.metas, n.contents = n.metas[len(n.metas)-1:], n.contents[len(n.contents)-1:]
}

// resized returns a copy of data, cut or padded with zeros.
func resized(data []byte, size int) []byte {
	out := make([]byte, size)
	copy(out, data)
	return out
}
