package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// MaxText is the size in bytes past which a file counts as binary. A larger file is not diffed or merged by line.
const MaxText = 16 << 20

// ErrDamaged means that stored content or a manifest no longer matches its hash.
var ErrDamaged = errors.New("it is no longer what was recorded")

// Version is what a path held at some time: a file, a directory, a link or a special file. The zero Version means that
// nothing was there. A Version holds metadata and says where the content is.
type Version struct {
	Mode   fsx.Mode   // the type and permissions
	Size   int64      // of a regular file
	Hash   fsx.Hash   // of a regular file's content
	Link   string     // the target of a link
	Source fsx.Source // where the content can be read
	Owner  fsx.Owner  // known only for the system's files, under --cow /
	// Attrs is a checksum of a regular file's user attributes, or 0 if the attributes are not known.
	Attrs uint32
	// Twin is set on a file that a task has given several names by hard links. All those names have the same Twin,
	// which is one of their paths: the path that the task found, if there is one.
	Twin string

	// Ino, Ctime and Mtime let Real recognise the same real file again without reading the file.
	Ino          uint64
	Ctime, Mtime int64

	Unknown  bool // nobody can tell what the task started from
	Unsealed bool // a task may still be writing the file, so the content need not match Hash
}

// Same reports whether v and w have the same type, mode, owner and content.
func (v Version) Same(w Version) bool {
	return v.SameContent(w) && (v.Mode == w.Mode || v.Mode.IsLink()) && !v.Owner.Differs(w.Owner)
}

// SameContent reports whether v and w have the same type and content, whatever their permissions and owners. An Unknown
// version equals no version.
func (v Version) SameContent(w Version) bool {
	return !v.Unknown && !w.Unknown && v.Mode.Type() == w.Mode.Type() && v.Hash == w.Hash && v.Link == w.Link
}

// WithData returns the version of a regular file whose content is data, held in memory.
func WithData(mode fsx.Mode, data []byte) Version {
	return Version{
		Mode:   fsx.Regular | mode.Perm(),
		Size:   int64(len(data)),
		Hash:   fsx.HashBytes(data),
		Source: fsx.InMemory(data),
	}
}

// WithModeOf returns v with the permissions of other, if both are regular files that agree on the executable bit. Git
// records only that bit, so a file that comes from git would otherwise seem to change its mode.
func (v Version) WithModeOf(other Version) Version {
	const executable = 0o100
	if v.Mode.IsRegular() && other.Mode.IsRegular() && v.Mode&executable == other.Mode&executable {
		v.Mode = other.Mode
	}
	return v
}

// Describe returns the version of the file, directory or link at source, whose metadata is st. It reads a regular file
// to hash the content.
func Describe(source fsx.Source, st fsx.Stat) (Version, error) {
	return describeOn(fsx.Disk, source, st)
}

func describeOn(disk fsx.FS, source fsx.Source, st fsx.Stat) (v Version, err error) {
	v = Version{Mode: st.Mode, Ino: st.Ino, Ctime: st.Ctime, Mtime: st.Mtime, Source: source}
	switch {
	case !st.Exists():
		return Version{}, nil
	case st.IsLink():
		v.Link, err = fsx.Readlink(source.File())
	case st.IsRegular():
		v.Size = st.Size
		err = source.Use(disk, v.Size, func(r io.ReaderAt) (err error) {
			if file, isWhole := r.(fsx.File); isWhole {
				v.Attrs = sumOfAttrs(fsx.UserAttrs(file))
			}
			v.Hash, err = fsx.Stream(nil, r, v.Size)
			return err
		})
	}
	return v, err
}

// describeHeld is Describe for a regular file, and keeps the content in memory.
func describeHeld(source fsx.Source, st fsx.Stat) (Version, error) {
	v := Version{Mode: st.Mode, Size: st.Size, Ino: st.Ino, Ctime: st.Ctime, Mtime: st.Mtime, Source: source}
	file, err := fsx.Disk.Open(source.File(), unix.O_RDONLY)
	if err != nil {
		return v, err
	}
	defer file.Close()
	data := make([]byte, st.Size)
	_, err = io.ReadFull(io.NewSectionReader(file, 0, st.Size), data)
	v.Attrs = sumOfAttrs(fsx.UserAttrs(file))
	v.Hash = fsx.HashBytes(data)
	v.Source.Data = data
	return v, err
}

// noAttrs is the Attrs of a file that is known to have no user attributes.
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

// ReadAttrs returns the user attributes of the file that holds v, which must not be in a pack. It returns nil if the
// file can't be read.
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

// Real returns the version and the metadata of what is at path now. If the file's mode, inode and times are still those
// of known, Real returns known and does not read the file.
func Real(path string, known Version) (Version, fsx.Stat, error) {
	st, err := fsx.Disk.Lstat(path)
	if err != nil {
		return Version{}, st, err
	}
	v, err := RealWith(path, st, known)
	return v, st, err
}

// RealWith is Real for a caller that has just read the path's metadata, st.
func RealWith(path string, st fsx.Stat, known Version) (Version, error) {
	sameFile := st.Mode == known.Mode && st.Ino == known.Ino
	sameTimes := st.Ctime == known.Ctime && st.Mtime == known.Mtime
	if st.Exists() && !known.Unknown && sameFile && sameTimes {
		known.Source = fsx.Source{Rel: path}
		return known, nil
	}
	v, err := Describe(fsx.Source{Rel: path}, st)
	if known.Owner.Known {
		v.Owner = st.Owner()
	}
	return v, err
}

// Read returns a file's content, checked against its hash, or a link's target.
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

// WriteTo writes to w what Read would return, without holding the content in memory. It checks the hash before it
// writes.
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

// use calls read with the content, and returns ErrDamaged if the content is gone or read returns the wrong hash.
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

// vanished reports whether err means that a path no longer leads to a regular file.
func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) ||
		errors.Is(err, unix.EISDIR) || errors.Is(err, unix.ESPIPE) || errors.Is(err, unix.ENXIO)
}

// Text returns the content, and whether the content is text. A file of more than MaxText bytes is not read, and is no
// text. The zero Version counts as empty text.
func (v Version) Text() (data []byte, isText bool, err error) {
	if v.Size > MaxText {
		return nil, false, nil
	}
	data, err = v.Read()
	return data, err == nil && IsText(data), err
}

// IsText reports whether data is text. Like git, it looks for a NUL near the start.
func IsText(data []byte) bool { return bytes.IndexByte(data[:min(len(data), 8000)], 0) < 0 }
