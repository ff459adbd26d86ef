package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ws/ws/internal/merge/outputs"
)

// times returns the modification time that each change is to be written with; 0 leaves the time to the kernel.
//
// A source gets the present time, as in git checkout, so that the source is newer than whatever was built without it. A
// build's output keeps its own time, which tells a build tool which sources the output reflects.
func (p *Plan) times() []int64 {
	times := make([]int64, len(p.Changes))
	var present []int // indexes of the changes that get the present time
	for i, c := range p.Changes {
		switch {
		case !c.New.Mode.Exists():
		case c.Scope == Git && c.Old.Mode.Exists():
		case c.Scope == Git:
			times[i] = c.New.Mtime // git prunes objects by their age
		case c.New.Mtime != 0 && (c.Scope == Ignored || outputs.LooksBuilt(c.Path, c.New)):
			times[i] = c.New.Mtime
		default:
			present = append(present, i)
		}
	}
	// Some sources are generated from others, so their order must last. Files of one age stay so.
	slices.SortFunc(present, func(a, b int) int { return cmp.Compare(p.Changes[b].rank(), p.Changes[a].rank()) })
	instant := time.Now().UnixNano()
	for n, i := range present {
		if n > 0 && p.Changes[i].rank() != p.Changes[present[n-1]].rank() {
			instant--
		}
		times[i] = instant
	}
	return times
}

// rank orders the files that get the present time, from the oldest. Content that a merge made has no time of its own,
// and no build has read or made it: such a source counts as the newest, and such an ignored file as the oldest.
func (c *Change) rank() int64 {
	switch {
	case c.New.Mtime != 0:
		return c.New.Mtime
	case c.Scope == Ignored:
		return math.MinInt64
	}
	return math.MaxInt64
}
