package fsx

import (
	"bytes"
	"io"

	"golang.org/x/sys/unix"
)

// Source says where content is kept: in memory, in a file, or in part of one.
// The zero Source is content that was not kept.
type Source struct {
	Data     []byte // used if not nil
	Dir, Rel string // the file is Dir+Rel, in two parts so that many sources share their strings
	Packed   bool   // the content starts at Offset
	Offset   int64
}

// InMemory is the source of data.
func InMemory(data []byte) Source {
	if data == nil {
		data = []byte{}
	}
	return Source{Data: data}
}

// Kept reports whether there is anything to read.
func (s Source) Kept() bool { return s.Data != nil || s.Dir != "" || s.Rel != "" }

// File is the path of the file that holds just this content, or "".
func (s Source) File() string {
	if s.Data != nil || s.Packed {
		return ""
	}
	return s.Dir + s.Rel
}

// Use calls use with the content. If it has a file to itself, that is what use gets.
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
