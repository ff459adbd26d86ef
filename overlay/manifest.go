package overlay

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// manifestMagic is the first line of a manifest. The number of entries follows, and then each entry's path, flags,
// Before and After. Numbers are signed varints, and a string is its length and its bytes.
//
// A version is its mode and its marks. Unless the mode is 0, these follow: the user and group, Attrs and Twin, each if
// a mark says so; the size, inode, ctime and mtime; the hash of a file or the target of a link; and the source. A
// source is its directory relative to the store, the rest of its path unless that is the entry's own path, and its
// offset in a pack.
const manifestMagic = "ws manifest 2\n"

// oldMagic starts a manifest of format 1. That has the same fields, and other entries for git's state.
const oldMagic = "ws manifest 1\n"

// The marks of a version, as they are stored.
const (
	markUnknown = 1
	markPacked  = 2
	markOwnPath = 4
	markOwner   = 8
	markAttrs   = 16
	markTwin    = 32
)

// deletedBudget bounds the bytes that one manifest keeps of deleted files. A deletion is never merged by line, so that
// content serves only to show an old step.
const deletedBudget = 8 << 20

// WriteManifest stores entries in dir, which is inside the store, and returns the manifest's hash. It copies to dir the
// content that no lasting file holds, and points the entries at the copies. A base that is text is kept; keepBinary,
// which may be nil, says which binary bases to keep as well.
func (s Store) WriteManifest(dir string, entries []Entry, keepBinary func(path string) bool) (string, error) {
	hash, _, err := s.writeManifest(dir, entries, keepBinary)
	return hash, err
}

// writeManifest is WriteManifest that also returns the manifest's blocks.
func (s Store) writeManifest(dir string, entries []Entry, keepBinary func(string) bool) (string, []block, error) {
	if err := s.pack(dir+"/bases", entries, keepBinary); err != nil {
		return "", nil, err
	}
	file, err := s.manifests().Open(dir+"/manifest", unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	hash := sha256.New()
	out := bufio.NewWriter(io.MultiWriter(io.NewOffsetWriter(file, 0), hash))
	b := binary.AppendVarint([]byte(manifestMagic), int64(len(entries)))
	offset, _ := out.Write(b) // Flush reports the first error
	var blocks []block
	for i := range entries {
		e := &entries[i]
		b = appendString(b[:0], e.Path)
		b = binary.AppendVarint(b, int64(e.Flags))
		b = s.appendVersion(b, e.Path, &e.Before)
		b = s.appendVersion(b, e.Path, &e.After)
		_, _ = out.Write(b)
		blocks = addToBlocks(blocks, e, int64(offset), b)
		offset += len(b)
	}
	err = out.Flush()
	return hex.EncodeToString(hash.Sum(nil)), blocks, err
}

// lasting reports whether content stays where it is for as long as a manifest needs it.
func (s Store) lasting(source fsx.Source) bool {
	inLayer := fsx.Beneath(source.Dir, s.Dir+"/layers") && !strings.HasPrefix(source.Dir, s.Path(groundPrefix))
	return !source.Packed && (inLayer || fsx.Beneath(source.Dir, s.Dir+"/undo"))
}

// pack copies content into the file at path, end to end, for the versions whose content would not last.
func (s Store) pack(path string, entries []Entry, keepBinary func(string) bool) error {
	pack, err := s.manifests().Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return err
	}
	defer pack.Close()
	var end, deleted atomic.Int64
	store := func(v *Version, data []byte) error {
		offset := end.Add(v.Size) - v.Size
		v.Source = fsx.Source{Dir: path, Packed: true, Offset: offset}
		_, err := pack.WriteAt(data, v.Source.Offset)
		return err
	}
	return fsx.Parallel(len(entries), func(i int) error {
		e := &entries[i]
		if e.IsGitPart() {
			return errors.Join(
				s.keepPart(&e.Before, fmt.Sprint(path, "-", 2*i), store),
				s.keepPart(&e.After, fmt.Sprint(path, "-", 2*i+1), store),
			)
		}
		if v := &e.After; v.Mode.IsRegular() && (v.Source.Data != nil || v.Source.Packed) {
			data, err := v.Read()
			if err == nil {
				err = store(v, data)
			}
			if err != nil {
				return err
			}
		}
		v := &e.Before
		if v.SameContent(e.After) && s.lasting(e.After.Source) && e.Flags&Rebased != 0 {
			v.Source = e.After.Source // the real file may have changed since that was copied
		}
		if s.lasting(v.Source) {
			return nil
		}
		always := keepBinary != nil && keepBinary(e.Path)
		wanted := v.Mode.IsRegular() && (always || v.Size <= MaxText)
		if wanted && !always && !e.After.Mode.Exists() {
			spent := deleted.Add(v.Size + 512)
			wanted = spent < deletedBudget
		}
		if wanted {
			// If the real file has just changed, the base goes without content: a conflict, not a loss.
			if data, err := v.Read(); err == nil && (always || IsText(data)) {
				return store(v, data)
			}
		}
		v.Source = fsx.Source{}
		return nil
	})
}

// keepPart gives a manifest its own copy of a version of git's state, since a frozen layer does not last. An index or a
// log can be large, so where possible keepPart makes a hard link at the path own instead.
func (s Store) keepPart(v *Version, own string, store func(*Version, []byte) error) error {
	const worthLinking = 4096
	if !v.Mode.IsRegular() {
		return nil
	}
	_ = s.manifests().Remove(own) // a sealing that was interrupted may have made it
	if v.Size > worthLinking && s.lasting(v.Source) && fsx.HardLink(v.Source.File(), own) == nil {
		v.Source = fsx.Source{Dir: fsx.Parent(own), Rel: "/" + fsx.Base(own)}
		return nil
	}
	data, err := v.Read()
	if errors.Is(err, ErrDamaged) {
		v.Source = fsx.Source{} // whoever needs the content reports that
		return nil
	}
	return cmp.Or(err, store(v, data))
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendVarint(b, int64(len(s))), s...)
}

func (s Store) appendVersion(b []byte, path string, v *Version) []byte {
	source := v.Source
	if !fsx.Beneath(source.Dir, s.Dir) {
		source = fsx.Source{}
	}
	marks := 0
	if v.Unknown {
		marks |= markUnknown
	}
	if v.Owner.Known {
		marks |= markOwner
	}
	if v.Attrs != 0 {
		marks |= markAttrs
	}
	if v.Twin != "" {
		marks |= markTwin
	}
	if source.Packed {
		marks |= markPacked
	}
	if source.Rel == path {
		marks |= markOwnPath
	}
	b = binary.AppendVarint(b, int64(v.Mode))
	b = binary.AppendVarint(b, int64(marks))
	if !v.Mode.Exists() {
		return b
	}
	if v.Owner.Known {
		b = binary.AppendVarint(b, int64(v.Owner.UID))
		b = binary.AppendVarint(b, int64(v.Owner.GID))
	}
	if v.Attrs != 0 {
		b = binary.AppendVarint(b, int64(v.Attrs))
	}
	if v.Twin != "" {
		b = appendString(b, v.Twin)
	}
	for _, n := range []int64{v.Size, int64(v.Ino), v.Ctime, v.Mtime} {
		b = binary.AppendVarint(b, n)
	}
	if v.Mode.IsRegular() {
		b = append(b, v.Hash[:]...)
	} else {
		b = appendString(b, v.Link)
	}
	b = appendString(b, strings.TrimPrefix(source.Dir, s.Dir))
	if marks&markOwnPath == 0 {
		b = appendString(b, source.Rel)
	}
	return binary.AppendVarint(b, source.Offset)
}

// ReadManifest returns the entries that WriteManifest stored in dir, converted to the current format. It returns
// ErrDamaged if the manifest is missing or does not match hash.
func (s Store) ReadManifest(dir, hash string) ([]Entry, error) {
	entries, isOld, err := s.readManifest(dir, hash)
	if isOld {
		entries = s.upgraded(entries)
	}
	return entries, err
}

// readManifest returns the entries as they are stored.
func (s Store) readManifest(dir, hash string) (_ []Entry, isOld bool, _ error) {
	data, err := fsx.ReadFile(s.manifests(), dir+"/manifest")
	if err != nil && !vanished(err) {
		return nil, false, err
	}
	sum := sha256.Sum256(data)
	isOld = bytes.HasPrefix(data, []byte(oldMagic))
	if hex.EncodeToString(sum[:]) != hash || !isOld && !bytes.HasPrefix(data, []byte(manifestMagic)) {
		return nil, false, fmt.Errorf("%s/manifest: %w", dir, ErrDamaged)
	}
	entries, whole := decodeManifest(data[len(manifestMagic):], s.Dir)
	if !whole {
		return nil, false, fmt.Errorf("%s/manifest: %w", dir, ErrDamaged)
	}
	return s.atPresentRoot(entries, fsx.Base(dir)), isOld, nil
}

// decodeManifest reads what follows a manifest's first line. root is the store's directory.
func decodeManifest(data []byte, root string) (entries []Entry, whole bool) {
	d := decoder{data: data}
	count := d.number()
	if d.broken {
		return nil, false
	}
	return decodeEntries(d.data, count, root)
}

// decodeEntries reads count entries, which must be all of data.
func decodeEntries(data []byte, count int64, root string) (entries []Entry, whole bool) {
	const smallestEntry = 7
	d := decoder{data: data, root: root, dirs: map[string]string{"": ""}}
	if count < 0 || count > int64(len(data))/smallestEntry {
		return nil, false
	}
	entries = make([]Entry, count)
	for i := range entries {
		e := &entries[i]
		e.Path = d.string()
		e.Flags = Flags(d.number())
		d.version(e.Path, &e.Before)
		d.version(e.Path, &e.After)
		if d.broken || !strings.HasPrefix(e.Path, "/") || e.Before.Size < 0 || e.After.Size < 0 {
			return nil, false
		}
	}
	return entries, !d.broken && len(d.data) == 0
}

// decoder takes fields from the front of data. After data has run out or been malformed, broken is set.
type decoder struct {
	data   []byte
	root   string
	dirs   map[string]string
	broken bool
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.data)
	if size <= 0 {
		d.broken = true
		return 0
	}
	d.data = d.data[size:]
	return n
}

func (d *decoder) bytes(n int64) (b []byte) {
	if n < 0 || n > int64(len(d.data)) {
		d.broken = true
		return nil
	}
	b = d.data[:n]
	d.data = d.data[n:]
	return b
}

func (d *decoder) string() string { return string(d.bytes(d.number())) }

func (d *decoder) version(path string, v *Version) {
	v.Mode = fsx.Mode(d.number())
	marks := d.number()
	v.Unknown = marks&markUnknown != 0
	if !v.Mode.Exists() {
		return
	}
	if marks&markOwner != 0 {
		v.Owner = fsx.Owner{Known: true, UID: uint32(d.number()), GID: uint32(d.number())}
	}
	if marks&markAttrs != 0 {
		v.Attrs = uint32(d.number())
	}
	if marks&markTwin != 0 {
		v.Twin = d.string()
	}
	v.Size = d.number()
	v.Ino = uint64(d.number())
	v.Ctime = d.number()
	v.Mtime = d.number()
	if v.Mode.IsRegular() {
		copy(v.Hash[:], d.bytes(int64(len(v.Hash))))
	} else {
		v.Link = d.string()
	}
	name := d.bytes(d.number())
	dir, seen := d.dirs[string(name)]
	if !seen {
		dir = d.root + string(name)
		d.dirs[string(name)] = dir
	}
	if marks&markOwnPath == 0 {
		path = d.string()
	}
	offset := d.number()
	v.Source = fsx.Source{Dir: dir, Rel: path, Packed: marks&markPacked != 0, Offset: offset}
}
