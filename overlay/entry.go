package overlay

import (
	"slices"
	"sort"

	"github.com/ws/ws/internal/base/fsx"
)

// Flags qualify an entry. Manifests store the bits, so no value can change.
type Flags uint8

// These flags describe a file.
const (
	// Opaque means that the contents of the floor's directory don't show through this directory, as after the task has
	// deleted the directory and made it again. The Scanner, Compose and package gitdir set the flag. Tree reads it,
	// as do packages backend and catchup. Store.Cover clears it, since each deletion then gets a whiteout.
	Opaque Flags = 1
	// Marked means that conflict markers were written into the file. A sync, a pull and a replay of commits set the
	// flag, and the Scanner sets it on a file that a task copies markers into. Package plan reads it, and reports a
	// conflict for as long as the markers are in the file.
	Marked Flags = 4
	// Torn means that the machine went down before the content was known to be whole. Package backend sets the flag
	// when it seals the run after a reboot. Store.Verify and packages plan, gitmerge and handoff read it, and the
	// resulting finding stops an apply or a push. Untorn clears it.
	Torn Flags = 8
	// Hidden means that the real path was hidden from the task, which wrote a file of its own there. The Scanner sets
	// the flag. Package plan reads it so that no review shows the real content, backend so that the task goes on seeing
	// its own file, and handoff so that the file stays on this machine.
	Hidden Flags = 16
)

// These flags say how an entry folds and merges.
const (
	// Rebased means that Before replaces the base that earlier layers recorded. Whatever has merged the user's changes
	// into a workspace sets the flag: a catch-up, a sync, a pull, and package gitmerge. The Scanner sets it along with
	// Hidden. Compose reads it, and gitmerge reads it on HEAD to tell that a workspace begins to stand still.
	Rebased Flags = 2
	// Inert means that the entry is no change, whatever its versions say. Package ground sets the flag on the paths
	// that a ground hides or leaves out, and manifests of format 1 have it on files of git's. Entry.Unchanged reads it,
	// as do packages ground, gitmerge and legacy.
	Inert Flags = 32
)

// These flags serve git's state and catching up.
const (
	// GitPart means that the entry is the change of a part of git's state, such as a ref. The entry has the path and
	// the content that the part's file has in a repository that packs nothing. The file is not in the layer's fs
	// directory, since git may store the part in another way. Packages gitmerge, carry and legacy set the flag.
	// gitmerge reads it to merge the part by its meaning, and code that handles files skips the entry.
	GitPart Flags = 64
	// AllOrNone marks the entries of a catch-up that only make sense together, as the two names of a renamed file do.
	// Packages plan and gitmerge set the flag. Package catchup reads it from the stored layer when a step is sealed,
	// adopts either all such entries or none, and clears it. This package only stores the bit.
	AllOrNone Flags = 128
)

// Entry is the change of one absolute path, from the version that the task found to the version that the task left.
type Entry struct {
	Path          string
	Before, After Version
	Flags         Flags
}

// Sort sorts entries by path, in the order that every function of this package expects.
func Sort(entries []Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int { return fsx.Compare(a.Path, b.Path) })
}

// Find returns the entry for path in sorted entries, or nil.
func Find(entries []Entry, path string) *Entry {
	if i := search(entries, path); i < len(entries) && entries[i].Path == path {
		return &entries[i]
	}
	return nil
}

// Beneath returns the sorted entries that are below dir.
func Beneath(entries []Entry, dir string) []Entry {
	start := search(entries, dir+"/")
	end := start
	for end < len(entries) && fsx.Beneath(entries[end].Path, dir) {
		end++
	}
	return entries[start:end]
}

func search(entries []Entry, path string) int {
	return sort.Search(len(entries), func(i int) bool { return fsx.Compare(entries[i].Path, path) >= 0 })
}

// Compose returns the effect of the entries older followed by the entries newer. Both lists must be sorted, and the
// result may share memory with either.
//
// A path that is in both lists gets the older Before and the newer After, keeps the older flags Rebased, Marked and
// Hidden, and is Inert only if both entries are. A newer entry that is Rebased keeps its own Before and its own flags
// instead. In either case the entry is Opaque if the older entry was Opaque or left no directory.
func Compose(older, newer []Entry) []Entry {
	if len(older) == 0 {
		return newer
	}
	if len(newer) == 0 {
		return older
	}
	both := make([]Entry, 0, len(older)+len(newer))
	for _, e := range newer {
		at := search(older, e.Path)
		both = append(both, older[:at]...)
		older = older[at:]
		if len(older) > 0 && older[0].Path == e.Path {
			e = composed(&older[0], e)
			older = older[1:]
		}
		both = append(both, e)
	}
	return append(both, older...)
}

// composed is Compose for two entries of one path.
func composed(was *Entry, e Entry) Entry {
	if e.Flags&Rebased == 0 {
		e.Before = was.Before
		e.Flags |= was.Flags & (Rebased | Marked | Hidden)
		e.Flags &^= Inert &^ was.Flags
	}
	e.Flags |= was.Flags & Opaque
	if !was.After.Mode.IsDir() {
		e.Flags |= Opaque
	}
	return e
}

// Unchanged reports whether the path ends as it began, so that an apply has nothing to do there.
func (e *Entry) Unchanged() bool {
	return e.Flags&Inert != 0 || e.Before.Same(e.After) && !e.Before.HasOtherAttrs(e.After)
}

// Untorn returns a copy of entries without the flag Torn, for a user who has checked the files and takes them as they
// are.
func Untorn(entries []Entry) []Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].Flags &^= Torn
	}
	return entries
}

// IsGitPart reports whether the entry is the change of a part of git's state, and not of a file. See GitPart.
func (e *Entry) IsGitPart() bool { return e.Flags&GitPart != 0 }
