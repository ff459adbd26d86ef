package fsx

import (
	"bytes"
	"io"

	"golang.org/x/sys/unix"
)

// Source says where some content is stored: in memory, in a file of its own, or in part of a larger file. The zero
// Source stands for content that was not kept.
type Source struct {
	Data     []byte // the content itself; if it is not nil, the other fields are unused
	Dir, Rel string // the file is Dir+Rel, in two parts so that many sources can share their strings
	Packed   bool   // the file holds other content too, and this content starts at Offset
	Offset   int64
}

// InMemory returns a Source for data. Nil data is empty content.
func InMemory(data []byte) Source {
	if data == nil {
		data = []byte{}
	}
	return Source{Data: data}
}

// Kept reports whether the content is stored anywhere.
func (s Source) Kept() bool { return s.Data != nil || s.Dir != "" || s.Rel != "" }

// File returns the path of the file that holds this content and nothing else, or "" if there is no such file.
func (s Source) File() string {
	if s.Data != nil || s.Packed {
		return ""
	}
	return s.Dir + s.Rel
}

// Use calls use with a reader of the content, which is size bytes long. If the content has a file of its own, the
// reader is that File, so that use can read its attributes too.
func (s Source) Use(fs FS, size int64, use func(io.ReaderAt) error) error {
	if s.Data != nil {
		return use(bytes.NewReader(s.Data))
	}
	f, err := fs.Open(s.Dir+s.Rel, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	if s.Packed {
		return use(io.NewSectionReader(f, s.Offset, size))
	}
	return use(f)
}
