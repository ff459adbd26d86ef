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

// Op is the change of one path. An Op that deletes or creates a directory is followed by an Op for each entry beneath
// that directory.
type Op struct {
	Path string
	Old  fsx.Stat // what must be at the path now; zero for nothing
	New  Content
	// Transient marks another program's temporary file. If that program has removed the file, recovery does not bring
	// the old version back.
	Transient bool
}

// Content is what a path is to hold. The zero Content deletes the path.
type Content struct {
	Mode   fsx.Mode
	Size   int64
	Hash   fsx.Hash
	Link   string     // the target of a symbolic link
	Owner  fsx.Owner  // if it is unknown, the owner of the entry that is replaced is kept
	Mtime  int64      // 0 for the present time
	Source fsx.Source // if it is a whole file, that file's attributes are copied too

	// Original makes the path a hard link, if it is set. It names a file with the same content and mode: the Path of an
	// earlier Op, or a file that exists already. A link does not get Mtime. Where no link can be made, the path gets a
	// copy.
	Original string
	// UserAttrs replaces all of the file's "user." attributes, unless it is nil.
	UserAttrs map[string][]byte
	// KeepsCapability means that the content is the user's own and not a task's, so the file may keep its capability.
	KeepsCapability bool
}

// Plan describes the changes that one transaction makes.
type Plan struct {
	// Dir is the transaction's directory, for staging and displaced entries. Its name is the transaction's ID.
	Dir string
	Ops []Op // in fsx.Compare order
	// Locks are other programs' lock files, such as git's index.lock, which are created for the time of the swaps.
	Locks []string
	// Unchanged holds the files that the plan relies on but does not write. The transaction fails if one differs.
	Unchanged map[string]fsx.Stat
	// HasWriter reports whether a process has a file open for writing. If a displaced file has a writer, the
	// transaction fails, since the writer's work would go to a file that is no longer in the project. It may be nil.
	HasWriter func(fsx.File) bool
	// Durable lists files and directories of the caller's, which are synced before the commit.
	Durable []string
	// Note is stored in the commit record.
	Note     json.RawMessage
	Progress func(done, total int) // may be nil; it is called from any goroutine
}

// ChangedError means that a path was not as the plan expected. Nothing was applied.
type ChangedError struct{ Path string }

// Error implements error.
func (e *ChangedError) Error() string { return e.Path + " changed while it was being replaced" }

// BusyError means that a process had a file open for writing as it was displaced. Nothing was applied.
type BusyError struct{ Path string }

// Error implements error.
func (e *BusyError) Error() string { return "a program has opened " + e.Path + " for writing" }

// LockedError means that another program holds one of the plan's locks.
type LockedError struct{ Path string }

// Error implements error.
func (e *LockedError) Error() string { return "another program holds the lock " + e.Path }

// CorruptError means that new content does not match its hash. Nothing was applied.
type CorruptError struct{ Path string }

// Error implements error.
func (e *CorruptError) Error() string {
	return "the stored copy of " + e.Path + " is not what was recorded"
}

// group is the consecutive ops that one swap carries out: a path, and everything beneath it.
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
	// Other programs can see the swaps as they happen. Creating first and deleting last keeps a file from referring to
	// one that is missing.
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

// slotsPerBucket is small because ext4 searches a directory of one block from its start, for every name. It is also as
// many as a worker of fsx.Parallel takes at once, so workers seldom wait for the lock of the same directory.
const slotsPerBucket = 32

// slotIn returns the path of a slot. Slots are spread over directories, the buckets, which can be filled in parallel.
func slotIn(stage string, slot int) string { return bucket(stage, slot) + "/" + strconv.Itoa(slot) }

func bucket(stage string, slot int) string { return stage + "/" + strconv.Itoa(slot/slotsPerBucket) }

// Kept returns, for each op, where the displaced entry will be after the commit. An op that displaces nothing gets the
// zero Source.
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

// fingerprint hashes an entry's metadata in a way that a rename leaves alone and an edit does not. The fingerprint of a
// tree is the sum of those of its entries, so they can be added in any order.
func fingerprint(rel string, st fsx.Stat) uint64 {
	if st.IsDir() {
		st = fsx.Stat{Mode: fsx.Dir, Ino: st.Ino}
	}
	line := make([]byte, 0, 128)
	line = append(strconv.AppendUint(line, uint64(st.Mode), 10), ' ')
	line = append(strconv.AppendUint(line, st.Ino, 10), ' ')
	line = append(strconv.AppendInt(line, st.Size, 10), ' ')
	line = append(strconv.AppendInt(line, st.Mtime, 10), ' ')
	sum := sha256.Sum256(append(line, rel...))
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
