package talk

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/state/store"
)

// reach is how many lines an anchor has hashes of, on each side of the commented line.
const reach = 100

// hashLines returns a hash of each line. Indentation does not count, so a line that moves into a block stays the same.
func hashLines(lines []string) []string {
	hashes := make([]string, len(lines))
	for i, line := range lines {
		sum := crc32.ChecksumIEEE([]byte(strings.TrimSpace(line)))
		hashes[i] = string(binary.BigEndian.AppendUint32(nil, sum))
	}
	return hashes
}

func hashesOf(a store.Anchor) (hashes []string) {
	for hash := range slices.Chunk(a.Hashes, crc32.Size) {
		hashes = append(hashes, string(hash))
	}
	return hashes
}

// anchorAt returns the anchor for a line of a file. Line 0 stands for the whole file: that anchor has the file's first
// lines, by which the file is recognised after a rename.
func anchorAt(lines []string, line int) store.Anchor {
	a := store.Anchor{Line: line, First: max(line-1-reach, 0)}
	a.Hashes = []byte(strings.Join(hashLines(lines[a.First:min(line+reach, len(lines))]), ""))
	if line > 0 {
		a.Quote = text.Raw(clip(secrets.Mask(strings.TrimSpace(lines[line-1]))))
	}
	return a
}

// follow returns the number that an anchor's line has in another version of the file. If the line itself was changed or
// removed, follow returns the line that is in its place, and isSame is false.
func follow(a store.Anchor, lines []string) (line int, isSame bool) {
	old, now := hashesOf(a), hashLines(lines)
	if end := a.First + len(old); a.Line == 0 || end <= len(now) && slices.Equal(old, now[a.First:end]) {
		return a.Line, true
	}
	at := a.Line - 1 - a.First
	shift := 0
	for _, e := range diff.Edits(old, now) {
		if at < e.A0 {
			break
		}
		if at >= e.A1 {
			shift = e.B1 - e.A1
			continue
		}
		if moved := onlyIndex(now, old[at]); moved >= 0 && onlyIndex(old, old[at]) >= 0 {
			return moved + 1, true
		}
		inPlace := min(e.B0+at-e.A0, max(e.B1-1, e.B0))
		return min(inPlace+1, len(now)), false
	}
	return at + shift + 1, true
}

// onlyIndex returns the index of a hash that occurs exactly once, or else -1.
func onlyIndex(hashes []string, hash string) int {
	at := slices.Index(hashes, hash)
	if at < 0 || slices.Contains(hashes[at+1:], hash) {
		return -1
	}
	return at
}

// resemblance returns the percentage of an anchor's distinct lines that also occur in a file.
func resemblance(a store.Anchor, lines []string) int {
	old := slices.Compact(slices.Sorted(slices.Values(hashesOf(a))))
	now := slices.Sorted(slices.Values(hashLines(lines)))
	shared := 0
	for _, hash := range old {
		if _, found := slices.BinarySearch(now, hash); found {
			shared++
		}
	}
	return 100 * shared / max(len(old), 1)
}
