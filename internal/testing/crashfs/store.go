package crashfs

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

type name struct {
	dir  uint64
	base string
}

// edit points a name at an inode, or with 0 removes it.
type edit struct {
	name
	ino uint64
}

// change is a set of edits that reach the disk together or not at all.
type change struct {
	edits   []edit
	removed uint64
}

func (e edit) apply(entries map[string]uint64) {
	if e.ino == 0 {
		delete(entries, e.base)
	} else {
		entries[e.base] = e.ino
	}
}

func (f *FS) change(c change) {
	for _, e := range c.edits {
		e.apply(f.nodes[e.dir].entries)
	}
	f.pending = append(f.pending, c)
}

// store makes the chosen changes durable, and with them the earlier changes that they depend on.
func (f *FS) store(chosen func(change) bool) {
	var now, later []change
	names, removed := map[name]bool{}, map[uint64]bool{}
	for _, c := range slices.Backward(f.pending) {
		if !chosen(c) && !slices.ContainsFunc(c.edits, func(e edit) bool { return names[e.name] || removed[e.dir] }) {
			later = append(later, c)
			continue
		}
		now, removed[c.removed] = append(now, c), true
		for _, e := range c.edits {
			names[e.name] = true
		}
	}
	for _, c := range slices.Backward(now) {
		for _, e := range c.edits {
			e.apply(f.nodes[e.dir].stored)
		}
	}
	slices.Reverse(later)
	f.pending = later
}

// Clone returns the filesystem that the next process would find if this process were killed now. What was not synced is
// still not synced in the clone. Before is not copied.
func (f *FS) Clone() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := &FS{
		NoRenameFlags: f.NoRenameFlags,
		nodes:         make([]*node, len(f.nodes)),
		pending:       slices.Clone(f.pending),
		clock:         f.clock,
	}
	copies := make([]node, len(f.nodes))
	for ino := root; ino < len(f.nodes); ino++ {
		n := &copies[ino]
		*n = *f.nodes[ino]
		n.entries, n.stored, c.nodes[ino] = maps.Clone(n.entries), maps.Clone(n.stored), n
	}
	return c
}

// PowerCut returns a filesystem that might be found after the power failed now. The seed picks which unsynced changes
// survive. With seed 0, none does.
func (f *FS) PowerCut(seed uint64) *FS {
	c, random := f.Clone(), rand.New(rand.NewPCG(seed, 0))
	pick := func(n int) int {
		if seed == 0 {
			return 0
		}
		return random.IntN(n)
	}
	c.store(func(change) bool { return pick(2) == 1 })
	c.pending = nil
	for _, n := range c.nodes[root:] {
		n.entries = maps.Clone(n.stored)
		n.metas = n.metas[:1+pick(len(n.metas))]
		stored, content := n.contents[0], n.content()
		if at := pick(len(n.contents)); at+1 < len(n.contents) {
			content = tear(n.contents[at], n.contents[at+1], len(content), pick)
		}
		n.contents = [][]byte{losePage(stored, content, pick)}
		n.sync()
	}
	return c
}

// tear returns the content that an interrupted write from old to next might leave.
func tear(old, next []byte, finalSize int, pick func(int) int) []byte {
	done := pick(len(next) + 1)
	if len(next) > len(old) && pick(2) == 1 {
		done = len(old) + pick(len(next)-len(old)) // an append is the likeliest write, and the most telling
	}
	size := max(len(old), done)
	if pick(3) == 1 {
		size = max(size, finalSize)
	}
	torn := resized(old, size)
	copy(torn, next[:done])
	return torn
}

// page is the size of a page. It is far smaller than a real page, so that short files have several.
const page = 64

// losePage may replace with zeros one page of what was appended to the stored content.
func losePage(stored, content []byte, pick func(int) int) []byte {
	appended := len(content) - len(stored)
	if appended <= page || !bytes.HasPrefix(content, stored) || pick(3) != 1 {
		return content
	}
	start := len(stored) + pick(appended-page)
	content = slices.Clone(content)
	clear(content[start : start+page])
	return content
}
