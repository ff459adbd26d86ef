package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"golang.org/x/sys/unix"
)

// largeUpload is the size from which Upload uses no warm sandbox. A sandbox that ends moves its files into the step,
// while one that stays has to copy them.
const largeUpload = 16 << 20

// Upload copies a real file into the workspace, with its permissions, and returns the step.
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
	if info.Size() >= largeUpload {
		cold := *f.workspace
		cold.warm = nil
		f.workspace = &cold
	}
	// Given the file itself, a task could open it again through /proc, or change its mode.
	return f.Write(ctx, path, struct{ io.Reader }{source}, new(info.Mode().Perm()))
}

// Download copies a file of the workspace to a real file, which it creates or replaces once all of the content is
// there.
func (f Files) Download(ctx context.Context, path, real string) error {
	mode := os.FileMode(0o666)
	if info, err := os.Lstat(real); err == nil && !info.Mode().IsRegular() {
		return fault.New(fault.Usage, "can't download to %s, which is not a regular file", text.Path(real))
	} else if err == nil {
		mode = info.Mode().Perm()
	}
	partial := filepath.Join(filepath.Dir(real), ".ws-download-"+rand.Text())
	target, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	// Given the file itself, a task could keep it open and change it later.
	err = f.Read(ctx, path, struct{ io.Writer }{target})
	if err := errors.Join(err, target.Close()); err != nil {
		return err
	}
	return os.Rename(partial, real)
}
