package plan

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// Past these limits, only files with identical content are paired.
const (
	maxRenameFiles = 2000
	maxRenameSize  = 1 << 20
)

// pairRenames matches deleted files with added ones that are at least half the same.
func (p *Plan) pairRenames() {
	var deleted, added []*Change
	for _, c := range p.Changes {
		switch {
		case c.Scope != Project || c.Conflict != "" || c.Hidden:
		case c.Kind() == Deleted && c.Old.Size > 0:
			deleted = append(deleted, c)
		case c.Kind() == Added && c.New.Size > 0:
			added = append(added, c)
		}
	}
	pairFiles(deleted, added)
}

// pairFiles sets From on each added file that is a deleted file under a new name, and marks that deletion as Implied.
func pairFiles(deleted, added []*Change) {
	if len(deleted) == 0 || len(added) == 0 {
		return
	}
	pair := func(from, to *Change, similarity int) {
		if !from.Implied && to.From == nil {
			to.From = from
			to.Similarity = similarity
			from.Implied = true
		}
	}
	pairIdentical(deleted, added, pair)
	deleted = slices.DeleteFunc(slices.Clone(deleted), func(c *Change) bool {
		return c.Implied || c.Old.Size > maxRenameSize
	})
	added = slices.DeleteFunc(slices.Clone(added), func(c *Change) bool {
		return c.From != nil || c.New.Size > maxRenameSize
	})
	if len(deleted) > 0 && len(added) > 0 && len(deleted)+len(added) <= maxRenameFiles {
		pairSimilar(deleted, added, pair)
	}
}

// pairIdentical calls pair for deleted and added files that have the same content.
func pairIdentical(deleted, added []*Change, pair func(from, to *Change, similarity int)) {
	type key struct {
		hash fsx.Hash
		name string
	}
	for _, name := range []func(string) string{fsx.Base, func(string) string { return "" }} { // the same name first
		waiting := map[key][]*Change{}
		for _, c := range deleted {
			if k := (key{c.Old.Hash, name(c.Path)}); !c.Implied {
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
}
