package login

import (
	"crypto/rand"
	"errors"
	"os"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// Replace atomically and durably gives a real login new content. mtime is in Unix nanoseconds, and a time in the future
// counts as the present.
func Replace(path string, data []byte, mtime int64) error {
	fresh := path + ".ws-" + rand.Text()
	err := fsx.MkdirAll(fsx.Disk, fsx.Parent(path))
	if err == nil {
		err = fsx.WriteFile(fsx.Disk, fresh, data, true)
	}
	if err == nil {
		when := time.Unix(0, min(mtime, time.Now().UnixNano()))
		err = errors.Join(os.Chtimes(fresh, when, when), fsx.Disk.Chmod(fresh, 0o600), fsx.Disk.Rename(fresh, path, 0))
	}
	if err != nil {
		_ = fsx.Disk.Remove(fresh)
		return err
	}
	return fsx.Sync(fsx.Disk, fsx.Parent(path))
}
