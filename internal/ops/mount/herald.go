//go:build linux

package mount

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

const heraldName = "ws-mount-events"

// raiseEvents is the whole work of the herald; announce.go says why there is one. It reads events from standard input,
// makes a call on the mount at point for each, and writes its thread's ID whenever it is ready for the next.
//
// The calls would do harm anywhere but in this server's mount. So they follow no link, and start from a directory that
// was opened before the server sent its first event, at a time when no other server can have had the mount point.
func raiseEvents(point string) error {
	runtime.LockOSThread()
	top, err := os.OpenFile(point, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	var kind unix.Statfs_t
	if err := unix.Fstatfs(int(top.Fd()), &kind); err != nil || kind.Type != unix.FUSE_SUPER_MAGIC {
		return errors.New("the workspace is no longer mounted")
	}
	var mount fsx.Roots
	mount.Add(point, top)
	defer mount.Close()
	events := json.NewDecoder(os.Stdin)
	answers := json.NewEncoder(os.Stdout)
	for answers.Encode(unix.Gettid()) == nil {
		var e event
		if events.Decode(&e) != nil {
			break
		}
		_ = raise(&mount, point+string(e.Path), e) // the file has changed again, and another event follows
	}
	return nil
}

func raise(mount *fsx.Roots, path string, e event) error {
	switch e.Kind {
	case created:
		return mount.Make(path, e.Mode, "target", 0)
	case deleted:
		return mount.Remove(path)
	}
	dir, err := mount.Open(fsx.Parent(path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Setting the modification time alone counts as a write, and setting both times as a change of attributes.
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_NOW}}
	return unix.UtimesNanoAt(fsx.Descriptor(dir), fsx.Base(path), times, unix.AT_SYMLINK_NOFOLLOW)
}
