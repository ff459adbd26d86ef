package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// MaxText is the size past which a file counts as binary: it is not diffed by
// line, merged or searched.
const MaxText = 16 << 20

// ErrDamaged means that stored content or a manifest no longer matches its hash.
var ErrDamaged = errors.New("it is no longer what was recorded")

// Version is what a path held at some time. The zero Version is nothing.
type Version struct {
	Mode   fsx.Mode
	Size   int64
	Hash   fsx.Hash
	Link   string
	Source fsx.Source
	Owner  fsx.Owner // known only for the system's files, under --cow /
	// Attrs sums up a regular file's user attributes. It is 0 if those are not known.
	Attrs uint32
	// Twin is set for a file that a task has given several names. All of those have the same Twin: the one that
	// the task found, if it found one.
	Twin string

	// Ino and Ctime recognise the same real file again without reading it.
	Ino          uint64
	Ctime, Mtime int64

	Unknown  bool // nobody can tell what the task started from
	Unsealed bool // a task may still be writing it, so it need not match Hash
}

// Flags qualify an entry. Manifests store their values.
type Flags uint8

const (
	// Opaque: the real directory's entries don't show through this one.
	Opaque Flags = 1
	// Rebased: Before replaces the base that earlier layers recorded.
	Rebased Flags = 2
	// Marked: conflict markers were written into the file.
	Marked Flags = 4
	// Torn: the machine went down before the content was known to be whole.
	Torn Flags = 8
	// Hidden: the real path was hidden from the task.
	Hidden Flags = 16
	// Inert: the entry is no change, whatever its versions say.
	Inert Flags = 32
	// Virtual: the entry is the change of a part of git's state, such as a ref. It has the path and the content of
	// the part's file in a repository that packs nothing. It is not in fs, since git may store the part otherwise.
	Virtual Flags = 64
	// Tied: the entry of a catch-up only makes sense with the others that have this flag.
	Tied Flags = 128
)

// Entry is the change of one path.
type Entry struct {
	Path          string
	Before, After Version
	Flags         Flags
}

// Same reports whether v and w have the same type, mode, owner and content.
func (v Version) Same(w Version) bool {
	return v.SameContent(w) && (v.Mode == w.Mode || v.Mode.IsLink()) && !v.Owner.Differs(w.Owner)
}

// SameContent is Same without the permissions.
func (v Version) SameContent(w Version) bool {
	return !v.Unknown && !w.Unknown && v.Mode.Type() == w.Mode.Type() && v.Hash == w.Hash && v.Link == w.Link
}

// WithData returns a regular file that holds data.
func WithData(mode fsx.Mode, data []byte) Version {
	return Version{
		Mode:   fsx.Regular | mode.Perm(),
		Size:   int64(len(data)),
		Hash:   fsx.HashBytes(data),
		Source: fsx.InMemory(data),
	}
}

// Describe reads the entry at source, whose metadata is st.
func Describe(source fsx.Source, st fsx.Stat) (v Version, err error) {
	v = Version{Mode: st.Mode, Ino: st.Ino, Ctime: st.Ctime, Mtime: st.Mtime, Source: source}
	switch {
	case !st.Exists():
		return Version{}, nil
	case st.IsLink():
		v.Link, err = fsx.Readlink(source.File())
	case st.IsRegular():
		v.Size = st.Size
		err = source.Use(fsx.Disk, v.Size, func(r io.ReaderAt) (err error) {
			if file, isWhole := r.(fsx.File); isWhole {
				v.Attrs = sumOfAttrs(fsx.UserAttrs(file))
			}
			v.Hash, err = fsx.Stream(nil, r, v.Size)
			return err
		})
	}
	return v, err
}

// noAttrs is the Attrs of a file that has none.
const noAttrs = 1

func sumOfAttrs(attrs map[string][]byte) uint32 {
	if len(attrs) == 0 {
		return noAttrs
	}
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%q", attrs)) | 2 // fmt sorts a map's keys
}

// HasOtherAttrs reports whether two files are known to differ in their user attributes.
func (v Version) HasOtherAttrs(w Version) bool {
	return v.Attrs != w.Attrs && v.Attrs != 0 && w.Attrs != 0
}

// ReadAttrs returns the user attributes of a version that has a file to itself. It returns nil if that can't be read.
func (v Version) ReadAttrs() map[string][]byte {
	if v.Attrs == noAttrs {
		return map[string][]byte{}
	}
	file, err := fsx.Disk.Open(v.Source.File(), unix.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	return fsx.UserAttrs(file)
}

// Real describes what is at path now. If that is still known, it is not read again.
func Real(path string, known Version) (Version, fsx.Stat, error) {
	st, err := fsx.Disk.Lstat(path)
	if err != nil {
		return Version{}, st, err
	}
	sameFile := st.Mode == known.Mode && st.Ino == known.Ino
	sameTimes := st.Ctime == known.Ctime && st.Mtime == known.Mtime
	if st.Exists() && !known.Unknown && sameFile && sameTimes {
		known.Source = fsx.Source{Rel: path}
		return known, st, nil
	}
	v, err := Describe(fsx.Source{Rel: path}, st)
	if known.Owner.Known {
		v.Owner = st.Owner()
	}
	return v, st, err
}

// Read returns a file's content, or a link's target, checked against its hash.
func (v Version) Read() ([]byte, error) {
	switch {
	case !v.Mode.IsRegular() || v.Size == 0:
		return []byte(v.Link), nil
	case v.Source.Data != nil:
		return v.Source.Data, nil
	}
	data := make([]byte, v.Size)
	err := v.use(func(r io.ReaderAt) (fsx.Hash, error) {
		n, err := r.ReadAt(data, 0)
		data = data[:n]
		if err == io.EOF {
			err = nil
		}
		return fsx.HashBytes(data), err
	})
	if err != nil {
		return nil, err // what was read may be a later version
	}
	return data, nil
}

// WriteTo streams what Read would return.
func (v Version) WriteTo(w io.Writer) (n int64, _ error) {
	if !v.Mode.IsRegular() {
		written, err := io.WriteString(w, v.Link)
		return int64(written), err
	}
	err := v.use(func(r io.ReaderAt) (hash fsx.Hash, err error) {
		hash, err = fsx.Stream(nil, r, v.Size)
		if err == nil && (hash == v.Hash || v.Unsealed) {
			n, err = io.Copy(w, io.NewSectionReader(r, 0, v.Size))
		}
		return hash, err
	})
	return n, err
}

func (v Version) use(read func(io.ReaderAt) (fsx.Hash, error)) error {
	if !v.Source.Kept() {
		return fmt.Errorf("its content was not kept: %w", ErrDamaged)
	}
	err := v.Source.Use(fsx.Disk, v.Size, func(r io.ReaderAt) error {
		hash, err := read(r)
		if err == nil && hash != v.Hash {
			return ErrDamaged
		}
		return err
	})
	if vanished(err) {
		err = ErrDamaged
	}
	if v.Unsealed && err == ErrDamaged {
		return nil
	}
	return err
}

func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) ||
		errors.Is(err, unix.EISDIR) || errors.Is(err, unix.ESPIPE) || errors.Is(err, unix.ENXIO)
}

// Text returns the content if it is text of at most MaxText bytes. Nothing counts as empty text.
func (v Version) Text() (data []byte, isText bool, err error) {
	if v.Size > MaxText {
		return nil, false, nil
	}
	data, err = v.Read()
	return data, err == nil && IsText(data), err
}

// IsText judges content as git does: by whether its start holds a NUL.
func IsText(data []byte) bool { return bytes.IndexByte(data[:min(len(data), 8000)], 0) < 0 }

// Sort puts entries in the order that the rest of the package expects.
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

// Compose returns the effect of older followed by newer, both sorted.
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
			was := &older[0]
			if e.Flags&Rebased == 0 {
				e.Before = was.Before
				e.Flags |= was.Flags & (Rebased | Marked | Hidden)
				e.Flags &^= Inert &^ was.Flags
			}
			e.Flags |= was.Flags & Opaque
			if !was.After.Mode.IsDir() {
				e.Flags |= Opaque
			}
			older = older[1:]
		}
		both = append(both, e)
	}
	return append(both, older...)
}

// Unchanged reports whether the path ends as it began.
func (e *Entry) Unchanged() bool {
	return e.Flags&Inert != 0 || e.Before.Same(e.After) && !e.Before.HasOtherAttrs(e.After)
}

// Untorn returns entries without the flag Torn, for a user who has looked at them and takes them as they are.
func Untorn(entries []Entry) []Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].Flags &^= Torn
	}
	return entries
}

// IsVirtual reports whether the entry has that flag.
func (e *Entry) IsVirtual() bool { return e.Flags&Virtual != 0 }

// WithModeOf returns a file of git's with the permissions of another, if git can't tell the two apart.
func (v Version) WithModeOf(other Version) Version {
	const executable = 0o100
	if v.Mode.IsRegular() && other.Mode.IsRegular() && v.Mode&executable == other.Mode&executable {
		v.Mode = other.Mode
	}
	return v
}
