package rollback

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// staged is one entry to create in staging.
type staged struct {
	op     *Op
	at     string // the path to create
	rel    string // its path within the slot; "" for the slot itself
	swap   *swap  // nil for a backup, which is never swapped in
	gid    int    // the group that a setgid parent hands down, or -1
	label  []byte // the SELinux label of the real directory that the entry goes into
	backup bool   // the entry is a copy of an old entry that is on another filesystem
}

// Stage writes the new content and the intent, and makes them durable. No real file changes.
func (t *Transaction) Stage(ctx context.Context) error {
	set := syncSet{t.plan.Dir: true, fsx.Parent(t.plan.Dir): true, t.plan.Dir + "/intent": true}
	entries, err := t.layOut(set)
	if err != nil {
		return err
	}
	if err := t.createAll(ctx, entries); err != nil {
		return err
	}
	if err := t.planModes(); err != nil {
		return err
	}
	hash, err := t.intent.save(t.fs, t.plan.Dir)
	if err != nil {
		return err
	}
	for _, path := range t.plan.Durable {
		set[path] = true
	}
	if err := set.sync(t.fs); err != nil {
		return err
	}
	t.pending.Intent = hash
	return nil
}

// createAll creates the staged entries. It makes directories first, so that files can be written in parallel.
// Directories get their modes and times last, from the deepest up.
func (t *Transaction) createAll(ctx context.Context, entries []staged) error {
	for _, e := range entries {
		if e.content().Mode.IsDir() {
			if err := t.fs.Make(e.at, fsx.Dir, "", 0); err != nil {
				return err
			}
		}
	}
	err := fsx.Parallel(len(entries), func(i int) error {
		c := entries[i].content()
		if err := ctx.Err(); err != nil || c.Mode.IsDir() || c.Original != "" {
			return err
		}
		return t.create(entries[i])
	})
	if err == nil {
		err = t.linkAll(entries)
	}
	if err != nil {
		return err
	}
	for _, e := range slices.Backward(entries) {
		if e.content().Mode.IsDir() {
			if err := t.create(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// layOut gives each group and lock its slot, and lists what to create there.
func (t *Transaction) layOut(set syncSet) (entries []staged, _ error) {
	buckets := syncSet{}
	add := func(e staged) {
		entries = append(entries, e)
		if len(set) <= fewSyncs {
			set[e.at] = true
		}
	}
	labelOf := t.labels()
	place := func(g group, s *swap) {
		top := g.ops[0].Path
		stage := t.stages[t.volume(top)]
		*s = swap{
			Path:      top,
			Slot:      slotIn(stage, g.slot),
			HadOld:    g.ops[0].Old.Exists(),
			OldIno:    g.ops[0].Old.Ino,
			Transient: g.ops[0].Transient,
		}
		buckets[bucket(stage, g.slot)] = true
		buckets[bucket(t.plan.Dir, g.slot)] = true
		gid := -1
		if parent := t.dirs[fsx.Parent(top)]; parent.Mode&unix.S_ISGID != 0 {
			gid = int(parent.GID)
		}
		for i := range g.ops {
			op := &g.ops[i]
			rel := op.Path[len(top):]
			if op.New.Mode.Exists() {
				add(staged{op: op, at: s.Slot + rel, rel: rel, swap: s, gid: gid, label: labelOf(fsx.Parent(top))})
			}
			// What is displaced on another filesystem can't be renamed into the
			// state, and copying it after the commit could fail.
			if op.Old.Exists() && stage != t.plan.Dir {
				add(staged{op: op, at: slotIn(t.plan.Dir, g.slot) + rel, gid: -1, backup: true})
			}
		}
	}
	t.intent.Swaps = make([]swap, len(t.groups))
	t.intent.Locks = make([]swap, len(t.plan.Locks))
	for i, g := range t.groups {
		place(g, &t.intent.Swaps[i])
	}
	for i, path := range t.plan.Locks {
		empty := Content{Mode: fsx.Regular | 0o644, Hash: fsx.HashBytes(nil), Source: fsx.InMemory(nil)}
		place(group{len(t.plan.Ops) + i, []Op{{Path: path, New: empty}}}, &t.intent.Locks[i])
	}
	for _, dir := range slices.Sorted(maps.Keys(buckets)) {
		if err := fsx.MkdirAll(t.fs, dir); err != nil {
			return nil, err
		}
		set[dir] = true
		set[fsx.Parent(dir)] = true
		set[fsx.Parent(fsx.Parent(dir))] = true
	}
	return entries, nil
}

const selinuxLabel = "security.selinux"

// labels returns a function that gives a directory's SELinux label, or nil if it has none.
func (t *Transaction) labels() func(dir string) []byte {
	known := map[string][]byte{}
	return func(dir string) []byte {
		label, seen := known[dir]
		if seen {
			return label
		}
		if file, err := t.fs.Open(dir, unix.O_RDONLY); err == nil {
			label = file.Xattrs()[selinuxLabel]
			file.Close()
		}
		known[dir] = label
		return label
	}
}

func (e staged) content() Content {
	if old := e.op.Old; e.backup {
		return Content{Mode: old.Mode, Size: old.Size, Mtime: old.Mtime, Source: fsx.Source{Rel: e.op.Path}}
	}
	return e.op.New
}

// create writes one staged entry and gives it its metadata.
func (t *Transaction) create(e staged) (err error) {
	c := e.content()
	if e.backup && !c.Mode.IsRegular() && !c.Mode.IsDir() {
		return nil // there is no content to lose
	}
	attrs := fsx.Attrs{Mode: c.Mode, UID: -1, GID: e.gid, Mtime: c.Mtime}
	if (c.Mode.IsDir() && e.rel == "") || e.backup {
		attrs.Mode |= 0o700 // a directory must be writable to change parent
	}
	var file fsx.File
	if c.Mode.IsRegular() {
		file, err = t.fs.Open(e.at, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	} else {
		file, err = t.createOther(e.at, c, &attrs)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if c.Mode.IsRegular() {
		if err := t.fill(file, e, &attrs); err != nil {
			return err
		}
	}
	if !e.backup && e.op.Old.Type() == c.Mode.Type() {
		if err := t.inherit(e.op, &attrs); err != nil {
			return err
		}
	}
	if c.UserAttrs != nil {
		attrs.Xattrs = maps.Collect(maps.All(attrs.Xattrs))
		maps.DeleteFunc(attrs.Xattrs, func(name string, _ []byte) bool { return strings.HasPrefix(name, "user.") })
		maps.Copy(attrs.Xattrs, c.UserAttrs)
	}
	c.Owner.SetIn(&attrs)
	// The entry would otherwise keep the label of the state directory, where it is made.
	if e.label != nil && attrs.Xattrs[selinuxLabel] == nil && !c.Mode.IsLink() {
		attrs.Xattrs = maps.Collect(maps.All(attrs.Xattrs))
		attrs.Xattrs[selinuxLabel] = e.label
	}
	if err := file.SetAttrs(attrs); err != nil || e.backup {
		return err
	}
	st, err := file.Stat()
	t.noteStaged(e, st)
	return err
}

// noteStaged records a staged entry's inode and fingerprint in its swap, so that recovery can recognise the entry.
func (t *Transaction) noteStaged(e staged, st fsx.Stat) {
	if e.rel == "" {
		e.swap.NewIno = st.Ino
	}
	atomic.AddUint64(&e.swap.NewMark, fingerprint(e.rel, st))
	t.reportProgress()
}

func (t *Transaction) createOther(at string, c Content, attrs *fsx.Attrs) (fsx.File, error) {
	var device uint64
	if path := c.Source.File(); path != "" {
		if source, err := fsx.OpenEntry(t.fs, path, c.Mode); err == nil {
			device = copySourceAttrs(source, attrs).Device
			source.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if !c.Mode.IsDir() {
		if err := t.fs.Make(at, c.Mode, c.Link, device); err != nil {
			return nil, err
		}
	}
	return fsx.OpenEntry(t.fs, at, c.Mode)
}

func (t *Transaction) fill(file fsx.File, e staged, attrs *fsx.Attrs) error {
	c := e.content()
	err := c.Source.Use(t.fs, c.Size, func(from io.ReaderAt) error {
		if source, whole := from.(fsx.File); whole {
			copySourceAttrs(source, attrs)
			if e.backup || c.KeepsCapability {
				keepCapability(source.Xattrs(), attrs)
			}
		}
		hash, err := fsx.Stream(file, from, c.Size)
		if err == nil && !e.backup && hash != c.Hash {
			return &CorruptError{e.op.Path}
		}
		return err
	})
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case e.backup:
		return &ChangedError{e.op.Path}
	}
	return &CorruptError{e.op.Path}
}

var self = struct{ uid, gid int }{os.Geteuid(), os.Getegid()}

// copySourceAttrs puts in attrs the owner and the portable attributes of a new entry's source. It returns the source's
// metadata.
func copySourceAttrs(source fsx.File, attrs *fsx.Attrs) fsx.Stat {
	attrs.Xattrs = fsx.Portable(source.Xattrs())
	st, err := source.Stat()
	if err == nil && int(st.UID) != self.uid {
		attrs.UID = int(st.UID)
	}
	if err == nil && int(st.GID) != self.gid {
		attrs.GID = int(st.GID)
	}
	return st
}

func keepCapability(from map[string][]byte, attrs *fsx.Attrs) {
	if capability := from[fsx.Capability]; capability != nil {
		attrs.Xattrs = maps.Collect(maps.All(attrs.Xattrs))
		attrs.Xattrs[fsx.Capability] = capability
	}
}

// inherit keeps what belongs to the path rather than to the content: the owner, group, ACL, label and user attributes
// of the entry that is replaced.
func (t *Transaction) inherit(op *Op, attrs *fsx.Attrs) error {
	newOwnerIsSet := attrs.UID >= 0 || attrs.GID >= 0
	oldOwnerIsOther := int(op.Old.UID) != self.uid || int(op.Old.GID) != self.gid
	if newOwnerIsSet || oldOwnerIsOther {
		attrs.UID = int(op.Old.UID)
		attrs.GID = int(op.Old.GID)
	}
	if !op.Old.IsRegular() {
		return nil
	}
	old, err := t.fs.Open(op.Path, unix.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ELOOP) {
		return &ChangedError{op.Path}
	}
	if err != nil {
		return err
	}
	defer old.Close()
	kept := old.Xattrs()
	if len(kept) == 0 {
		return nil
	}
	const acl = "system.posix_acl_access"
	place := map[string][]byte{selinuxLabel: kept[selinuxLabel], acl: kept[acl]}
	maps.DeleteFunc(place, func(_ string, value []byte) bool { return value == nil })
	if op.New.KeepsCapability {
		keepCapability(kept, attrs)
	}
	maps.Copy(fsx.Portable(kept), attrs.Xattrs)
	maps.Copy(kept, place)
	attrs.Xattrs = kept
	return nil
}
