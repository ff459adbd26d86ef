package review

import (
	"io"
	"sync"
	"unsafe"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// texts holds the content of small files from the inspection until the diff is printed, because opening a small file
// costs more than all else that a review does with the file. Content is found by its hash, so it is never out of date.
// A nil *texts holds nothing.
type texts struct {
	mu     sync.Mutex
	byHash map[fsx.Hash][]byte
	room   int64
}

const (
	largestHeld = 32 << 10
	roomToHold  = 16 << 20
)

func newTexts(changes int) *texts {
	const mostExpected = 1 << 15
	return &texts{byHash: make(map[fsx.Hash][]byte, min(2*changes, mostExpected)), room: roomToHold}
}

// reserve reports whether v is worth holding, and if so takes the room for it.
func (t *texts) reserve(v overlay.Version) bool {
	if t == nil || !v.Mode.IsRegular() || v.Unsealed || v.Source.Data != nil || v.Size == 0 || v.Size > largestHeld {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.room -= v.Size
	return t.room >= 0
}

func (t *texts) add(hash fsx.Hash, data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byHash[hash] = data
}

// load holds the content of v, and returns v with that content in memory. Otherwise it returns v as it is, so that
// whoever reads v meets any error.
func (t *texts) load(v overlay.Version) overlay.Version {
	if !t.reserve(v) {
		return v
	}
	if data, err := v.Read(); err == nil {
		t.add(v.Hash, data)
		v.Source = fsx.InMemory(data)
	}
	return v
}

// loadFrom holds the content of v, if that is what an open file has.
func (t *texts) loadFrom(file io.ReaderAt, v overlay.Version) {
	if !t.reserve(v) {
		return
	}
	data := make([]byte, v.Size)
	if _, err := file.ReadAt(data, 0); err == nil && fsx.HashBytes(data) == v.Hash {
		t.add(v.Hash, data)
	}
}

// held returns v with its content in memory if that is held, and otherwise v as it is.
func (t *texts) held(v overlay.Version) overlay.Version {
	if t == nil || !v.Mode.IsRegular() || v.Unsealed || !v.Source.Kept() {
		return v
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if data, found := t.byHash[v.Hash]; found {
		v.Source = fsx.InMemory(data)
	}
	return v
}

// asString returns a version's content as a string, without a copy. Nothing writes to such content once it is read.
func asString(content []byte) string { return unsafe.String(unsafe.SliceData(content), len(content)) }
