package union

import (
	"io"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// Reader is a file that is open for reading. It keeps its content if the path is replaced, or if the run whose view the
// file came from ends.
type Reader struct {
	file fsx.File
	path string
	run  *run // the run whose view holds file; nil if there is none
}

// OpenFile opens a regular file for reading.
func (t *Tree) OpenFile(path string) (*Reader, error) {
	if err := t.Refresh(); err != nil {
		return nil, err
	}
	source := t.source(path)
	file, err := source.Open(path, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, path: path}
	st, err := file.Stat()
	if err != nil || !st.IsRegular() {
		r.Close()
		return nil, unix.ESTALE // it was replaced after the caller looked
	}
	if t.run != nil && source == t.view {
		r.run = t.run
		t.run.readers[r] = true
	}
	return r, nil
}

// ReadAt implements io.ReaderAt.
func (r *Reader) ReadAt(data []byte, offset int64) (int, error) { return r.file.ReadAt(data, offset) }

// Stat returns the open file's metadata.
func (r *Reader) Stat() (fsx.Stat, error) { return r.file.Stat() }

// HasWriter reports whether some process has the file open for writing.
func (r *Reader) HasWriter() bool {
	fd := fsx.Descriptor(r.file)
	hasWriter, _ := fsx.HasWriter(fd)
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // asking may have taken a lease
	return hasWriter
}

// CopyTo copies the whole content into the empty file to.
func (r *Reader) CopyTo(to fsx.File) error { return copyContent(to, r.file) }

// Close closes the file.
func (r *Reader) Close() {
	if r.run != nil {
		delete(r.run.readers, r)
	}
	r.file.Close()
}

// copyContent copies all of from into to. It fails if from shrinks meanwhile.
func copyContent(to, from fsx.File) error {
	st, err := from.Stat()
	if err != nil {
		return err
	}
	hash, err := fsx.Stream(to, from, st.Size)
	if err == nil && hash == (fsx.Hash{}) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// moveOut replaces a Reader's file with one of the same content outside the run. An open file would keep the run's
// mounts alive.
func (t *Tree) moveOut(r *Reader) error {
	st, err := r.file.Stat()
	if err != nil {
		return err
	}
	var file fsx.File
	real := fsx.Probe(r.path)
	if real.Size == st.Size && real.Ctime == st.Ctime && real.Mtime == st.Mtime {
		file, err = fsx.Disk.Open(r.path, unix.O_RDONLY)
	} else {
		file, err = t.unnamedCopy(r.file, st)
	}
	if err != nil {
		return err
	}
	r.file.Close()
	r.file = file
	return nil
}

func (t *Tree) unnamedCopy(from fsx.File, st fsx.Stat) (fsx.File, error) {
	file, path, err := t.NewScratch()
	if err != nil {
		return nil, err
	}
	_ = fsx.Disk.Remove(path) // or else it goes with the directory
	err = copyContent(file, from)
	if err == nil {
		err = setOwnAttrs(file, st.Mode, st.Mtime)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
