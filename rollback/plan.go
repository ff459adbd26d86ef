package rollback

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/ws/ws/internal/base/fsx"
)

// Op changes one path. An Op that deletes or creates a directory is followed by
// one for each entry in it.
type Op struct {
	Path string
	Old  fsx.Stat // what must be there now; zero for nothing
	New  Content
	// Transient marks another program's temporary file: if that has removed it, recovery doesn't bring it back.
	Transient bool
}

// Content is what a path is to hold. The zero Content is nothing.
type Content struct {
	Mode   fsx.Mode
	Size   int64
	Hash   fsx.Hash
	Link   string
	Owner  fsx.Owner  // if it is not known, an entry that is replaced hands on its own
	Mtime  int64      // 0 for now
	Source fsx.Source // if it is a whole file, its attributes are copied too

	// Original, if set, is a file with this content and mode that the path is to be another name of: the Path of an
	// earlier Op, or a file that is there already. Where no link can be made, the path gets a copy. Mtime is not set.
	Original string
	// UserAttrs, unless nil, are all the user attributes that the file gets.
	UserAttrs map[string][]byte
	// KeepsCapability means that the content is the user's own, so that it may have its capability still.
	KeepsCapability bool
}

// Plan is a transaction to make.
type Plan struct {
	Dir   string // for staging and displaced entries; its name identifies the transaction
	Ops   []Op   // in fsx.Compare order
	Locks []string
	// Unchanged holds files that are not written, but that the plan relies on.
	Unchanged map[string]fsx.Stat
	// Durable lists the caller's files in Dir, to be synced before the commit.
	Durable []string
	// Note is stored in the commit record.
	Note     json.RawMessage
	Progress func(done, total int)
}

// ChangedError means that a path was not as the plan expected. Nothing was applied.
type ChangedError struct{ Path string }

func (e *ChangedError) Error() string { return e.Path + " changed while it was being replaced" }

// LockedError means that another program holds one of the plan's locks.
type LockedError struct{ Path string }

func (e *LockedError) Error() string { return "another program holds the lock " + e.Path }

// CorruptError means that new content does not match its hash. Nothing was applied.
type CorruptError struct{ Path string }

func (e *CorruptError) Error() string {
	return "the stored copy of " + e.Path + " is not what was recorded"
}

// group is a run of ops that one rename carries out.
type group struct {
	slot int // the index of its first op, and its name in staging
	ops  []Op
}

func groups(ops []Op) (all []group) {
	for i := 0; i < len(ops); {
		end := i + 1
		if !ops[i].onlyMode() {
			for end < len(ops) && fsx.Beneath(ops[end].Path, ops[i].Path) {
				end++
			}
			all = append(all, group{i, ops[i:end]})
		}
		i = end
	}
	// Others may watch the swaps. Let nothing refer to what is not there yet.
	slices.SortStableFunc(all, func(a, b group) int { return cmp.Compare(a.ops[0].phase(), b.ops[0].phase()) })
	return all
}

func (op *Op) onlyMode() bool { return op.Old.IsDir() && op.New.Mode.IsDir() }

// The phases of a transaction, in order.
const (
	phaseCreate  = 0
	phaseReplace = 1
	phaseDelete  = 2
)

func (op *Op) phase() int {
	switch {
	case !op.Old.Exists():
		return phaseCreate
	case op.New.Mode.Exists():
		return phaseReplace
	}
	return phaseDelete
}

const slotsPerBucket = 256

// slotIn spreads slots over a few directories, so that they can be filled in parallel.
func slotIn(stage string, slot int) string { return bucket(stage, slot) + "/" + strconv.Itoa(slot) }

func bucket(stage string, slot int) string { return stage + "/" + strconv.Itoa(slot/slotsPerBucket) }

// Kept says, for each op, where its old entry will be after the commit.
func (p *Plan) Kept() []fsx.Source {
	kept := make([]fsx.Source, len(p.Ops))
	for _, g := range groups(p.Ops) {
		slot := slotIn(p.Dir, g.slot)
		for i, op := range g.ops {
			if op.Old.Exists() {
				kept[g.slot+i] = fsx.Source{Dir: slot, Rel: op.Path[len(g.ops[0].Path):]}
			}
		}
	}
	return kept
}

// mark sums up an entry in a way that a rename leaves alone and an edit does not.
// Marks add up to a tree's, in any order.
func fingerprint(rel string, st fsx.Stat) uint64 {
	if st.IsDir() {
		st = fsx.Stat{Mode: fsx.Dir, Ino: st.Ino}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %d %d %s", st.Mode, st.Ino, st.Size, st.Mtime, rel))
	return binary.BigEndian.Uint64(sum[:])
}

func treeFingerprint(fs fsx.FS, root, rel string, volume fsx.Volume) (uint64, error) {
	st, err := fs.Lstat(root + rel)
	if err != nil || !st.IsDir() {
		return fingerprint(rel, st), err
	}
	// A btrfs subvolume is another device on the same mount, and moves like any directory.
	if st.Volume.Mount != volume.Mount {
		return 0, fmt.Errorf("%s is a mount point, which ws will not move; unmount it first", root+rel)
	}
	names, err := fs.ReadDir(root + rel)
	sum := fingerprint(rel, st)
	for i := 0; err == nil && i < len(names); i++ {
		var child uint64
		child, err = treeFingerprint(fs, root, rel+"/"+names[i], volume)
		sum += child
	}
	return sum, err
}

func (g group) oldFingerprint() (sum uint64) {
	for _, op := range g.ops {
		if op.Old.Exists() {
			sum += fingerprint(op.Path[len(g.ops[0].Path):], op.Old)
		}
	}
	return sum
}
