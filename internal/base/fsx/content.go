package fsx

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

const blockSize = 64 << 10

var (
	buffers = sync.Pool{New: func() any { return new([blockSize]byte) }}
	zeros   [blockSize]byte
)

// Hash identifies a file's content. It is the SHA-256 of the offset and bytes of each 64 KiB block that is not all
// zeros, followed by the size. Leaving out zeros lets a sparse file be hashed without reading its holes.
type Hash [sha256.Size]byte

type hasher struct{ hash.Hash }

func (h hasher) number(n int64) {
	var encoded [8]byte
	h.Write(binary.BigEndian.AppendUint64(encoded[:0], uint64(n)))
}

func (h hasher) block(offset int64, data []byte) (zero bool) {
	zero = bytes.Equal(data, zeros[:len(data)])
	if !zero {
		h.number(offset)
		h.Write(data)
	}
	return zero
}

func (h hasher) finish(size int64) (sum Hash) {
	h.number(size)
	h.Sum(sum[:0])
	return sum
}

// HashBytes returns the Hash of content that is in memory.
func HashBytes(data []byte) Hash {
	h := hasher{sha256.New()}
	for at := 0; at < len(data); at += blockSize {
		h.block(int64(at), data[at:min(at+blockSize, len(data))])
	}
	return h.finish(int64(len(data)))
}

// Stream returns the Hash of the first size bytes of from. If to is not nil, it must be an empty file, and Stream also
// copies those bytes there, leaving holes for blocks of zeros. If from has fewer than size bytes, Stream returns the
// zero Hash, which matches no content.
func Stream(to File, from io.ReaderAt, size int64) (Hash, error) {
	buffer := buffers.Get().(*[blockSize]byte)
	defer buffers.Put(buffer)
	h := hasher{sha256.New()}
	source, seekable := from.(File)
	written := int64(0)
	for at := int64(0); at < size; at += blockSize {
		block := buffer[:min(blockSize, size-at)]
		n, err := from.ReadAt(block, at)
		if n < len(block) && err == io.EOF {
			return Hash{}, nil
		}
		if n < len(block) {
			return Hash{}, err
		}
		zero := h.block(at, block)
		if zero && seekable {
			next := source.NextData(at + blockSize)
			if next < 0 {
				next = size - 1 // reading the last block proves that the file is long enough
			}
			nextBlock := min(next, size-1) / blockSize * blockSize
			at = max(at, nextBlock-blockSize) // the loop adds one block
		} else if !zero && to != nil {
			if _, err := to.WriteAt(block, at); err != nil {
				return Hash{}, err
			}
			written = at + int64(len(block))
		}
	}
	if to != nil && written < size {
		if err := to.Truncate(size); err != nil {
			return Hash{}, err
		}
	}
	return h.finish(size), nil
}

// ReadFile returns the content of a file.
func ReadFile(fs FS, path string) ([]byte, error) {
	f, err := fs.Open(path, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	st, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, st.Size)
	n, err := f.ReadAt(data, 0)
	if err == io.EOF {
		err = nil
	}
	return data[:n], err
}

// WriteFile creates a file, or replaces its content. If durable is set, WriteFile syncs the content, but not the
// directory that holds the file's name.
func WriteFile(fs FS, path string, data []byte, durable bool) error {
	f, err := fs.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	if err == nil && durable {
		err = f.Sync()
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return err
}

// Sync makes a file's content, or a directory's entries, durable.
func Sync(fs FS, path string) error {
	f, err := fs.Open(path, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// ReplaceFile gives a path new content and a mode in one rename, so that no reader finds half a file.
// With durable, the new file survives a power cut.
func ReplaceFile(path string, data []byte, mode Mode, durable bool) error {
	fresh := path + "." + rand.Text()
	defer Disk.Remove(fresh)
	if err := cmp.Or(WriteFile(Disk, fresh, data, durable), Disk.Chmod(fresh, mode)); err != nil {
		return err
	}
	if err := Disk.Rename(fresh, path, 0); err != nil || !durable {
		return err
	}
	return Sync(Disk, Parent(path))
}
