package catchup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/overlay"
)

// memo says what a catch-up was made from. It is only a cache: a file that is missing, torn or of another format
// matches nothing. The file's first line is this struct, as JSON. The rest is the watched paths, each after a letter
// for its kind and before a NUL.
type memo struct {
	Key       string         `json:"key"`
	Stack     []string       `json:"stack"`
	CatchUp   []string       `json:"catch_up"`
	Conflicts []text.Raw     `json:"conflicts"`
	Builds    outputs.Builds `json:"builds"`
	Digest    string         `json:"digest"` // of the watched paths and their metadata; "" if that can't be relied on

	watched []string
	stats   []fsx.Stat
	stale   []string // the paths of the entries whose real file may not be their base
	began   int64
}

// The kinds of watched path.
const (
	watchAll  = "a"
	watchMode = "m" // a directory, whose entries come and go without changing the view
)

func readMemo(path string) (m memo) {
	data, _ := fsx.ReadFile(fsx.Disk, path)
	header, paths, _ := bytes.Cut(data, []byte("\n"))
	if json.Unmarshal(header, &m) != nil {
		return memo{}
	}
	m.watched = strings.Split(string(paths), "\x00")
	m.watched = slices.DeleteFunc(m.watched, func(watched string) bool { return len(watched) < 2 })
	return m
}

// batchSize is how many paths holds checks before it sees whether ctx has ended: about ten milliseconds' worth.
const batchSize = 4000

// holds reports whether the real paths that the catch-up depends on are unchanged. If ctx ends, it gives up and returns
// false.
func (m memo) holds(ctx context.Context) bool {
	if m.Digest == "" {
		return false
	}
	for batch := range slices.Chunk(m.watched, batchSize) {
		if ctx.Err() != nil {
			return false
		}
		m.stat(batch)
	}
	return m.Digest == m.digest() && !m.Builds.HaveChanged(m.isWatchedFile)
}

// isWatchedFile reports whether the digest covers a regular file at path. Only the paths of the workspace's entries are
// sorted, so the search may miss a path, which only costs a stat.
func (m *memo) isWatchedFile(path string) bool {
	at, found := slices.BinarySearchFunc(m.watched, path, func(watched, path string) int {
		return fsx.Compare(watched[1:], path)
	})
	return found && m.stats[at].IsRegular()
}

// newMemo takes the metadata of the real file of each entry. That must happen before the entries are merged.
func newMemo(repo gitrepo.Repo, entries []overlay.Entry) *memo {
	m := &memo{began: time.Now().UnixNano()}
	var files []*overlay.Entry
	opaque := "" // the outermost opaque directory so far, which hides the real files at every depth
	for i := range entries {
		e := &entries[i]
		if e.Flags&overlay.GitPart != 0 || repo.KindAt(e.Path) == gitdir.Object {
			continue
		}
		isCovered := opaque != "" && fsx.Beneath(e.Path, opaque)
		if !isCovered && e.Flags&overlay.Opaque != 0 {
			opaque = e.Path
		}
		files = append(files, e)
		m.watch(e, isCovered)
	}
	if repo.Top != "" { // these say how to merge
		m.watched = append(m.watched, watchAll+repo.Top+"/.gitattributes", watchAll+repo.Common+"/info/attributes")
	}
	m.statRest()
	for i, e := range files {
		if !isBase(e, m.stats[i]) {
			m.stale = append(m.stale, e.Path)
		}
	}
	return m
}

// watch adds an entry's path. New files in a directory matter only if the directory is opaque, or is covered by one
// that is.
func (m *memo) watch(e *overlay.Entry, isCovered bool) {
	kind := watchAll
	if e.After.Mode.IsDir() && e.Flags&overlay.Opaque == 0 && !isCovered {
		kind = watchMode
	}
	m.watched = append(m.watched, kind+e.Path)
}

// isBase reports whether a real file is provably the one that an entry started from.
func isBase(e *overlay.Entry, st fsx.Stat) bool {
	base := e.Before
	switch {
	case base.Unknown || st.Mode != base.Mode || e.Flags&overlay.Marked != 0:
		return false
	case st.IsDir():
		return e.After.Mode.IsDir() || st.Mtime == base.Mtime
	}
	return st.Ino == base.Ino && st.Ctime == base.Ctime && st.Mtime == base.Mtime
}

// watchAlso adds the paths that the merge has brought in.
func (m *memo) watchAlso(layer []overlay.Entry, conflicts []string) {
	for i := range layer {
		if layer[i].Flags&overlay.GitPart == 0 {
			m.watch(&layer[i], false)
		}
	}
	for _, path := range conflicts {
		m.watched = append(m.watched, watchAll+path, watchAll+fsx.Parent(path))
	}
	m.statRest()
}

// statRest takes the metadata of the watched paths that have none yet.
func (m *memo) statRest() { m.stat(m.watched[len(m.stats):]) }

// stat appends the metadata of fresh, which must be the next watched paths that have none.
func (m *memo) stat(fresh []string) {
	paths := make([]string, len(fresh))
	for i, watched := range fresh {
		paths[i] = watched[1:]
	}
	stats := fsx.ProbeAll(paths)
	for i, st := range stats {
		if st.IsDir() && fresh[i][:1] == watchMode {
			stats[i] = fsx.Stat{Mode: st.Mode, Ino: st.Ino}
		}
	}
	if m.stats == nil {
		m.stats = stats // every run does this, and fresh memory is slow
	} else {
		m.stats = append(m.stats, stats...)
	}
}

func (m *memo) digest() string {
	hash := sha256.New()
	var b []byte
	for i, st := range m.stats {
		b = append(b[:0], m.watched[i]...)
		for _, n := range []int64{int64(st.Mode), int64(st.Ino), st.Size, st.Mtime, st.Ctime} {
			b = binary.LittleEndian.AppendUint64(b, uint64(n))
		}
		hash.Write(b)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// isRacy reports whether a file could change again and keep its times, since the clock has not moved on.
func (m *memo) isRacy(st fsx.Stat) bool {
	tick := fsx.LongestClockLag
	if st.Ctime%int64(time.Second) == 0 {
		tick = 2 * time.Second // a filesystem that counts in seconds
	}
	return st.Ctime+int64(tick) >= m.began
}

func (m *memo) write(path string) {
	if !slices.ContainsFunc(m.stats, m.isRacy) {
		m.Digest = m.digest()
	}
	header, _ := json.Marshal(m) // it holds nothing that could fail
	data := slices.Concat(header, []byte("\n"), gitcmd.Joined(m.watched))
	if fsx.MkdirAll(fsx.Disk, fsx.Parent(path)) == nil {
		_ = fsx.WriteFile(fsx.Disk, path, data, false) // without it, the next run merges again
	}
}
