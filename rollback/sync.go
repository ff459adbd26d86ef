package rollback

import (
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// fewSyncs is how many files are worth syncing one by one. For more, syncing the whole filesystem is quicker, though
// that also waits for other programs' data.
const fewSyncs = 48

// syncSet collects files and directories to make durable.
type syncSet map[string]bool

func (set syncSet) sync(fsys fsx.FS) error {
	synced := map[fsx.Volume]bool{}
	for _, path := range slices.Sorted(maps.Keys(set)) {
		st, err := fsys.Lstat(path)
		switch {
		case err != nil:
		case !st.IsDir() && !st.IsRegular(), synced[st.Volume]:
		case len(set) <= fewSyncs:
			err = fsx.Sync(fsys, path)
		case st.IsDir(): // the set holds the directory of each of its files
			synced[st.Volume] = true
			err = fsys.SyncAll(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sync makes the swaps durable, whether they were just made or just taken back.
func (in *intent) sync(fsys fsx.FS) error {
	set := syncSet{}
	for _, list := range [][]swap{in.Locks, in.Swaps} {
		for _, s := range list {
			set[fsx.Parent(s.Path)] = true
			set[fsx.Parent(s.Slot)] = true
		}
	}
	return set.sync(fsys)
}
