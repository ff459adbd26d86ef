package workspace

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/partial"
	"github.com/ws/ws/internal/base/text"
)

const (
	// mostInMemory is the size from which Write collects its content on disk.
	mostInMemory = 1 << 20
	// largeFile is the size from which a file is written in a sandbox that is not kept warm. A sandbox that ends moves
	// its files into the step, while one that stays has to copy them.
	largeFile = 16 << 20
)

// Write creates or replaces a file, with its directories, and returns the step. If mode is nil, a file keeps its
// permissions, and a new file gets the usual ones. After any failure, the file has either all of its old content or all
// of the new.
func (f Files) Write(ctx context.Context, path string, from io.Reader, mode *fs.FileMode) (step int, err error) {
	if mode != nil && *mode != mode.Perm() {
		return 0, fault.New(fault.Usage, "%#o is not a mode from 0 to 0777", uint32(*mode))
	}
	ctx, release := context.WithCancel(ctx)
	defer release()
	var content *io.SectionReader
	collected := make(chan error, 1)
	go func() { // a Read can't be interrupted
		var err error
		content, err = f.collect(ctx, from)
		collected <- err
	}()
	select {
	case err = <-collected:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return 0, fmt.Errorf("nothing was written to %s: %w", text.Path(path), err)
	}
	return f.replace(ctx, path, content, mode)
}

// collect reads all of a file's new content, so that the workspace sees nothing of a reader that is slow or fails.
// Large content goes to a file without a name, which lasts until ctx ends.
func (f Files) collect(ctx context.Context, from io.Reader) (*io.SectionReader, error) {
	var start bytes.Buffer
	size, err := io.Copy(&start, io.LimitReader(from, mostInMemory))
	if err != nil || size < mostInMemory {
		return io.NewSectionReader(bytes.NewReader(start.Bytes()), 0, size), err
	}
	state := f.workspace.inner.Project.Store.State // /tmp may be in memory
	if err := fsx.MkdirAll(fsx.Disk, state); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(state, "write-")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { file.Close() })
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	size, err = io.Copy(file, io.MultiReader(&start, from))
	return io.NewSectionReader(file, 0, size), err
}

// replace writes content beside a file, and then renames it over the file.
func (f Files) replace(ctx context.Context, path string, content *io.SectionReader, mode *fs.FileMode) (int, error) {
	if name := path[strings.LastIndexByte(path, '/')+1:]; slices.Contains([]string{"", ".", ".."}, name) {
		return 0, fault.New(fault.Usage, "can't write %q, which names no file", path)
	}
	if content.Size() >= largeFile {
		cold := *f.workspace
		cold.warm = nil
		f.workspace = &cold
	}
	write, cleanUp := partial.Scripts(content.Size(), mode)
	result, err := f.run(ctx, "write", path, write, Command{Stdin: content})
	if wasKilled := result.Stopped != "" || result.ExitCode > 128; wasKilled {
		// If this fails too, the partial file goes when the sandbox ends.
		_, _ = f.run(context.WithoutCancel(ctx), "clean up", path, cleanUp, Command{Quiet: true})
	}
	return result.Step, err
}
