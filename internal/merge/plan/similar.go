package plan

import (
	"bytes"
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/overlay"
)

// Comparing every deleted file with every added file would take quadratic time. So each file is first reduced to a
// sketch: a few of its lines, chosen by their hashes, so that similar files have similar sketches. Only the likeliest
// pairs are compared in full.
const (
	sketchLines  = 64
	triesPerFile = 3
)

// weighted is one distinct line of a file: the line's hash, and how many bytes of the file its occurrences make up.
type weighted struct {
	hash   uint32
	weight int
}

// weigh returns the weight of each distinct line of a text file.
func weigh(v overlay.Version) map[uint32]int {
	data, isText, _ := v.Text() // a file that can't be read resembles nothing
	if !isText {
		return nil
	}
	weights := make(map[uint32]int, bytes.Count(data, []byte("\n")))
	for line := range bytes.Lines(data) {
		weights[hashLine(line)] += len(line)
	}
	return weights
}

// hashLine returns a hash that is the same in every process, so that every review pairs the same files.
func hashLine(line []byte) uint32 {
	const spread = 2654435761 // a checksum alone orders lines that differ little too regularly
	return crc32.ChecksumIEEE(line) * spread
}

// rank orders lines as if at random, with heavier lines more often first.
func (line weighted) rank() float64 { return float64(line.hash) / float64(line.weight) }

func byRank(a, b weighted) int {
	return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.hash, b.hash))
}

// sketch returns the lines of a file that rank first, and their total weight.
func sketch(v overlay.Version) (lines []weighted, total int) {
	for hash, weight := range weigh(v) {
		line := weighted{hash, weight}
		if len(lines) == sketchLines && byRank(line, lines[sketchLines-1]) > 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(lines, line, byRank)
		lines = slices.Insert(lines, at, line)
		lines = lines[:min(len(lines), sketchLines)]
	}
	for _, line := range lines {
		total += line.weight
	}
	return lines, total
}

// candidate is a pair of files, by their places in the lists of deleted and added ones.
type candidate struct {
	from, to int32
	score    int32
}

// candidates returns the pairs whose sketches have lines in common, the likeliest first.
func candidates(deleted, added []*Change) (pairs []candidate) {
	type holder struct{ file, weight int }
	holders := map[uint32][]holder{}
	totals := make([]int, len(deleted))
	for from, c := range deleted {
		lines, total := sketch(c.Old)
		totals[from] = total
		for _, line := range lines {
			holders[line.hash] = append(holders[line.hash], holder{from, line.weight})
		}
	}
	shared := make([]int, len(deleted))
	for to, c := range added {
		clear(shared)
		lines, total := sketch(c.New)
		for _, line := range lines {
			for _, h := range holders[line.hash] {
				shared[h.file] += min(line.weight, h.weight)
			}
		}
		for from := range deleted {
			if shared[from] == 0 {
				continue
			}
			score := 2 * (100 * shared[from] / max(total, totals[from]))
			if fsx.Base(deleted[from].Path) == fsx.Base(c.Path) {
				score++ // the same name breaks a tie
			}
			pairs = append(pairs, candidate{int32(from), int32(to), int32(score)})
		}
	}
	slices.SortFunc(pairs, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.to, b.to), cmp.Compare(a.from, b.from))
	})
	return pairs
}

// resemblance is diff.Resemblance. A file that is no text, or can't be read, resembles nothing.
func resemblance(old, new overlay.Version) int {
	oldText, oldIsText, _ := old.Text()
	newText, newIsText, _ := new.Text()
	if !oldIsText || !newIsText {
		return 0
	}
	return diff.Resemblance(oldText, newText)
}

// pairSimilar calls pair for deleted and added files that are at least half the same.
func pairSimilar(deleted, added []*Change, pair func(from, to *Change, similarity int)) {
	tries := make([]int, len(added))
	for _, c := range candidates(deleted, added) {
		from := deleted[c.from]
		to := added[c.to]
		if from.Implied || to.From != nil || tries[c.to] == triesPerFile {
			continue
		}
		tries[c.to]++
		percent := resemblance(from.Old, to.New)
		if percent >= diff.LeastResemblance {
			pair(from, to, min(percent, 99))
		}
	}
}
