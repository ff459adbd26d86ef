package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"golang.org/x/sys/unix"
)

// Upload copies a real file into the workspace, with its permissions, and returns the step. As with Write, the
// file is replaced whole or not at all.
func (f Files) Upload(ctx context.Context, real, path string) (step int, err error) {
	source, err := os.OpenFile(real, os.O_RDONLY|unix.O_NONBLOCK, 0) // a FIFO would block
	if err != nil {
		return 0, err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fault.New(fault.Usage, "can't upload %s, which is not a regular file", text.Path(real))
	}
	mode := info.Mode().Perm()
	if info.Size() < mostInMemory { // the size of a file in /proc or /sys says nothing of its content
		return f.Write(ctx, path, source, &mode)
	}
	// A task that was given the descriptor itself could open the real file again through /proc, or change its mode.
	return f.replace(ctx, path, io.NewSectionReader(source, 0, info.Size()), &mode)
}

// Download copies a file of the workspace to a real file, which it creates or replaces once all of the content is
// there.
func (f Files) Download(ctx context.Context, path, real string) error {
	old, err := os.Lstat(real)
	replaces := err == nil
	if replaces && !old.Mode().IsRegular() {
		return fault.New(fault.Usage, "can't download to %s, which is not a regular file", text.Path(real))
	}
	mode := os.FileMode(0o666)
	if replaces {
		mode = old.Mode().Perm()
	}
	partial := filepath.Join(filepath.Dir(real), ".ws-download-"+rand.Text())
	target, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	// A task that was given the descriptor itself could keep the real file open, and change it later.
	err = f.Read(ctx, path, bulkWriter{target})
	if err == nil && replaces {
		// The umask may have narrowed the mode. Without the sync, a power cut could leave neither version.
		err = errors.Join(target.Chmod(mode), target.Sync())
	}
	if err := errors.Join(err, target.Close()); err != nil {
		return err
	}
	return os.Rename(partial, real)
}

// bulkWriter takes a command's output in large pieces, so that the command and ws wake each other less often.
type bulkWriter struct{ io.Writer }

func (w bulkWriter) ReadFrom(from io.Reader) (int64, error) {
	const piece = 1 << 20
	if pipe, isFile := from.(syscall.Conn); isFile {
		if raw, err := pipe.SyscallConn(); err == nil { // a pipe that stays narrow only costs time
			_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, piece) })
		}
	}
	return io.CopyBuffer(struct{ io.Writer }{w.Writer}, struct{ io.Reader }{from}, make([]byte, piece))
}
