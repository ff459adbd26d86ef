package union

import (
	"io"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// Reader is an open file. It keeps its content if the path is replaced, or if the run that it is from ends.
type Reader struct {
	file fsx.File
	path string
	run  *run // whose view file is in; nil if none's
}

// OpenFile opens a regular file for reading.
func (t *Tree) OpenFile(path string) (*Reader, error) {
	if err := t.refresh(); err != nil {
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

// ReadAt is that of io.ReaderAt.
func (r *Reader) ReadAt(data []byte, offset int64) (int, error) { return r.file.ReadAt(data, offset) }

// Stat describes the file.
func (r *Reader) Stat() (fsx.Stat, error) { return r.file.Stat() }

// CopyTo writes the content into an empty file.
func (r *Reader) CopyTo(to fsx.File) error { return copyContent(to, r.file) }

// Close closes the file.
func (r *Reader) Close() {
	if r.run != nil {
		delete(r.run.readers, r)
	}
	r.file.Close()
}

// copyContent fails if from shrinks meanwhile.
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

// moveOut gives a Reader a file that is outside its run, whose mounts would otherwise stay alive.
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
