package overlay

import (
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// Store holds the layers of one project, in the project's state directory.
type Store struct {
	Dir     string // the project's state directory
	Project string // the project's real directory
	// KeepBinary reports whether the base of a binary file is worth keeping. It may be nil.
	KeepBinary func(path string) bool
	// Upgrade converts the entries of manifests from before format 2. It may be nil.
	Upgrade func(entries []Entry) []Entry
	// Repository returns the git directory, if that is inside the project. Only a stack with a full copy needs it.
	Repository func() string
	// Moves, if set, returns the moves of the project, first to last.
	Moves func() []Move
	// Manifests is the filesystem that manifests are on, or nil for the disk. The files of layers are always on the
	// disk, since the kernel mounts them.
	Manifests fsx.FS
}

func (s Store) manifests() fsx.FS {
	if s.Manifests == nil {
		return fsx.Disk
	}
	return s.Manifests
}

// Layer names a sealed layer, and has the facts that a run needs without opening the manifest. The journal stores it.
type Layer struct {
	ID       string `json:"id"`
	Manifest string `json:"manifest"`          // the manifest's hash
	Entries  int    `json:"entries"`           // how many entries the layer has
	Bytes    int64  `json:"bytes"`             // the total size of the After files
	NoOps    int    `json:"ghosts,omitempty"`  // how many entries change nothing, yet cover a real file
	Outside  bool   `json:"outside,omitempty"` // the layer has entries outside the project
}

// Stack is a list of layers, oldest first.
type Stack []Layer

// NewID returns a fresh name for a layer.
func NewID() string { return strings.ToLower(rand.Text()[:13]) }

// Path returns the directory of the layer with the given ID.
func (s Store) Path(id string) string { return s.Dir + "/layers/" + id }

func (s Store) files(id string) string { return s.Path(id) + "/fs" }

// Entries returns the entries of one layer.
func (s Store) Entries(l Layer) ([]Entry, error) { return s.ReadManifest(s.Path(l.ID), l.Manifest) }

// Fold returns the combined effect of a stack's layers: one entry for each path, from the first Before to the last
// After. Unchanged entries are included.
func (s Store) Fold(stack Stack) ([]Entry, error) {
	var current, old []Entry
	// From the top down: newer layers are mostly small, so the large one is copied once.
	for _, l := range slices.Backward(stack) {
		entries, isOld, err := s.readManifest(s.Path(l.ID), l.Manifest)
		if err != nil {
			return nil, err
		}
		if isOld {
			old = Compose(entries, old) // old layers are all beneath the others, and only make sense together
		} else {
			current = Compose(entries, current)
		}
	}
	return Compose(s.upgraded(old), current), nil
}

func (s Store) upgraded(old []Entry) []Entry {
	if s.Upgrade == nil || len(old) == 0 {
		return old
	}
	return s.Upgrade(old)
}

// Files folds a stack without its GitPart entries, and so returns the entries that a mount of the stack shows.
func (s Store) Files(stack Stack) (all []Entry, _ error) {
	for _, l := range slices.Backward(stack) {
		entries, _, err := s.readManifest(s.Path(l.ID), l.Manifest)
		if err != nil {
			return nil, err
		}
		all = Compose(slices.DeleteFunc(entries, func(e Entry) bool { return e.IsGitPart() }), all)
	}
	return all, nil
}

// IsOld reports whether a stack has a layer from before format 2 of manifests. The fs directory of such a layer may
// hold files of git's state.
func (s Store) IsOld(stack Stack) bool {
	if len(stack) == 0 {
		return false
	}
	file, err := s.manifests().Open(s.Path(stack[0].ID)+"/manifest", unix.O_RDONLY)
	if err != nil {
		return false // whoever reads it reports that
	}
	defer file.Close()
	first := make([]byte, len(oldMagic))
	_, _ = file.ReadAt(first, 0) // likewise
	return string(first) == oldMagic
}

// finish writes the manifest of a layer whose files are in place. below is the fold of the stack that the layer goes
// on.
func (s Store) finish(id string, entries []Entry, below *Lookup) (l Layer, err error) {
	l = Layer{ID: id, Entries: len(entries)}
	for i := range entries {
		e := &entries[i]
		l.Bytes += e.After.Size
		l.Outside = l.Outside || !fsx.Within(e.Path, s.Project)
		whole := *e
		if was := below.Find(e.Path); was != nil {
			whole = composed(was, whole)
		}
		if whole.Unchanged() && isLeaf(entries, i) {
			l.NoOps++
		}
	}
	if err := below.Err(); err != nil {
		return l, err
	}
	var blocks []block
	l.Manifest, blocks, err = s.writeManifest(s.Path(id), entries, s.KeepBinary)
	if err == nil && l.Entries > largeLayer {
		err = s.writeBlocks(l, blocks)
	}
	return l, err
}

// isLeaf reports whether entry i is no part of git's state, and has no entry beneath it.
func isLeaf(entries []Entry, i int) bool {
	return !entries[i].IsGitPart() && (i+1 == len(entries) || !fsx.Beneath(entries[i+1].Path, entries[i].Path))
}

// Lowers returns the directories of a stack's layers that are to be mounted over root, newest first.
func (s Store) Lowers(stack Stack, root string) (dirs []string) {
	for _, l := range slices.Backward(stack) {
		dir := strings.TrimSuffix(s.files(l.ID)+root, "/")
		mayHaveRoot := l.Outside || fsx.Within(root, s.Project)
		if mayHaveRoot && fsx.Probe(dir).IsDir() {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Touches reports whether a layer of the stack has a file at path. It reads no manifest.
func (s Store) Touches(stack Stack, path string) bool {
	return slices.ContainsFunc(stack, func(l Layer) bool {
		return (l.Outside || fsx.Within(path, s.Project)) && fsx.Probe(s.files(l.ID)+path).Exists()
	})
}

const (
	maxDepth = 10  // each layer slows the mount and every lookup
	maxNoOps = 400 // each is checked before every run
)

// Tidy returns an equivalent stack that is fit to mount. The result is shallow, and has no unchanged file that would
// cover a newer real file. Usually the result is the stack itself.
func (s Store) Tidy(stack Stack) (Stack, error) {
	stale, err := s.stale(stack)
	if err != nil {
		return stack, err
	}
	return s.flatten(stack, stale, s.Build)
}

// Shallow returns an equivalent stack with few layers, for a caller that deals itself with unchanged files that cover
// newer real files. Unlike Tidy, it reads no manifest unless it has to merge layers. floor is as for BuildOver.
func (s Store) Shallow(floor Floor, stack Stack) (Stack, error) {
	return s.flatten(stack, noOps(stack) > maxNoOps, func(below Stack, entries []Entry) (Stack, error) {
		return s.BuildOver(floor, below, entries)
	})
}

// Squash returns an equivalent stack with few layers, for a task that is running. Unlike Shallow, it keeps the
// unchanged entries and the opaque directories, since the task's view has them all.
func (s Store) Squash(stack Stack) (Stack, error) {
	return s.flatten(stack, false, func(below Stack, entries []Entry) (Stack, error) {
		return s.cover(NewID(), below, entries, squashed)
	})
}

func noOps(stack Stack) (count int) {
	for _, l := range stack {
		count += l.NoOps
	}
	return count
}

// flatten merges all the layers if the stack is stale, and otherwise as many as it takes to make the stack shallow.
// build makes the merged layer.
func (s Store) flatten(stack Stack, stale bool, build func(Stack, []Entry) (Stack, error)) (Stack, error) {
	if !stale && len(stack) <= maxDepth {
		return stack, nil
	}
	stale = stale || s.IsOld(stack)
	// Merge the top layers until the next is larger than all of them together,
	// so that a file is linked again only when its layer at least doubles.
	keep := len(stack)
	size := 0
	for keep > 0 && (stale || keep > maxDepth/2 || stack[keep-1].Entries <= size) {
		keep--
		size += stack[keep].Entries
	}
	entries, err := s.Fold(stack[keep:])
	if err != nil {
		return nil, err
	}
	return build(stack[:keep], entries)
}

// stale reports whether a stack has an unchanged entry whose real file has changed, or has too many unchanged entries
// to check.
func (s Store) stale(stack Stack) (bool, error) {
	count := noOps(stack)
	if count == 0 || count > maxNoOps {
		return count > 0, nil
	}
	entries, err := s.Fold(stack)
	for i := range entries {
		e := &entries[i]
		isNoOp := e.Unchanged() && isLeaf(entries, i)
		if isNoOp && e.Flags&Hidden == 0 && !CarriesLog(entries, e) {
			if now, _, err := Real(e.Path, e.Before); err != nil || !now.Same(e.Before) {
				return true, nil
			}
		}
	}
	return false, err
}

// Sync makes a stack's layers durable, so that they survive a power cut.
func (s Store) Sync(stack Stack) error {
	const few = 48 // past this, syncing the whole filesystem is quicker
	paths := []string{s.Dir + "/layers"}
	for _, l := range stack {
		paths = append(paths, s.Path(l.ID))
		if l.Entries > few {
			return fsx.Disk.SyncAll(s.Dir)
		}
		err := fsx.Walk(s.Path(l.ID), func(path string, st fsx.Stat) bool {
			if st.IsDir() || st.IsRegular() {
				paths = append(paths, path)
			}
			return true
		})
		if err != nil || len(paths) > few {
			return fsx.Disk.SyncAll(s.Dir)
		}
	}
	for _, path := range paths {
		if err := fsx.Sync(fsx.Disk, path); err != nil {
			return err
		}
	}
	return nil
}

// Verify reads all the files of a folded stack, and returns ErrDamaged if a file is Torn or is not as it was sealed.
func (s Store) Verify(stack Stack) error {
	entries, err := s.Fold(stack)
	if err != nil {
		return err
	}
	return fsx.Parallel(len(entries), func(i int) (err error) {
		switch e := &entries[i]; {
		case !e.After.Mode.IsRegular():
			return nil
		case e.Flags&Torn != 0:
			err = ErrDamaged
		default:
			err = e.After.use(func(r io.ReaderAt) (fsx.Hash, error) { return fsx.Stream(nil, r, e.After.Size) })
		}
		if err != nil {
			return fmt.Errorf("the workspace's copy of %s: %w", text.Path(entries[i].Path), err)
		}
		return nil
	})
}
