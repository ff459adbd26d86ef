//go:build linux

package review

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// Past these, only files with identical content are paired.
const (
	maxRenameFiles = 2000
	maxRenameSize  = 1 << 20
)

// pairRenames matches deleted files with added ones that are at least half the same.
func (r *Review) pairRenames() {
	var deleted, added []*Change
	for _, c := range r.Changes {
		switch {
		case c.Scope != Project || c.Conflict != "" || c.Hidden:
		case c.Kind() == Deleted && c.Old.Size > 0:
			deleted = append(deleted, c)
		case c.Kind() == Added && c.New.Size > 0:
			added = append(added, c)
		}
	}
	if len(deleted) == 0 || len(added) == 0 {
		return
	}
	pair := func(from, to *Change, similarity int) {
		if !from.implied && to.From == nil {
			to.From, to.Similarity, from.implied = from, similarity, true
		}
	}
	type key struct {
		hash fsx.Hash
		name string
	}
	for _, name := range []func(string) string{fsx.Base, func(string) string { return "" }} { // the same name first
		waiting := map[key][]*Change{}
		for _, c := range deleted {
			if k := (key{c.Old.Hash, name(c.Path)}); !c.implied {
				waiting[k] = append(waiting[k], c)
			}
		}
		for _, c := range added {
			if k := (key{c.New.Hash, name(c.Path)}); c.From == nil && len(waiting[k]) > 0 {
				pair(waiting[k][0], c, 100)
				waiting[k] = waiting[k][1:]
			}
		}
	}
	deleted = slices.DeleteFunc(deleted, func(c *Change) bool { return c.implied || c.Old.Size > maxRenameSize })
	added = slices.DeleteFunc(added, func(c *Change) bool { return c.From != nil || c.New.Size > maxRenameSize })
	if len(deleted) > 0 && len(added) > 0 && len(deleted)+len(added) <= maxRenameFiles {
		for _, m := range similar(deleted, added) {
			pair(m.from, m.to, m.similarity)
		}
	}
}

type resemblance struct {
	from, to   *Change
	similarity int
}

// similar returns the pairs that share half their bytes in whole lines, best first.
func similar(deleted, added []*Change) (pairs []resemblance) {
	seed := maphash.MakeSeed()
	weigh := func(v overlay.Version) map[uint64]int {
		weights := map[uint64]int{}
		if data, isText, _ := v.Text(); isText {
			for line := range bytes.Lines(data) {
				weights[maphash.Bytes(seed, line)] += len(line)
			}
		}
		return weights
	}
	type holder struct{ file, weight int }
	holders := map[uint64][]holder{}
	for i, c := range deleted {
		for line, weight := range weigh(c.Old) {
			holders[line] = append(holders[line], holder{i, weight})
		}
	}
	shared := make([]int, len(deleted))
	for _, to := range added {
		clear(shared)
		for line, weight := range weigh(to.New) {
			for _, h := range holders[line] {
				shared[h.file] += min(weight, h.weight)
			}
		}
		for i, from := range deleted {
			if percent := 100 * shared[i] / int(max(from.Old.Size, to.New.Size)); percent >= 50 {
				pairs = append(pairs, resemblance{from, to, min(percent, 99)})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b resemblance) int { return cmp.Compare(b.similarity, a.similarity) })
	return pairs
}
