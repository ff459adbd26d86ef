//go:build linux

package native

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// An overlay keeps no trace of a real file that a command has renamed another over, as sed -i does. If the user then
// deletes the real one, nothing would tell that the command had seen it, and the command's file would pass for new.
// So init notes each real file that a rename is about to take the name from. See sandbox.RemovedFile.
//
// Deletions are not reported to init. That would double their cost, and a signal could make one fail with EINTR.

// noteRemoval is for a path that a call is about to rename, or to rename over. It is "" if nothing is there.
func (v *view) noteRemoval(path string) {
	for _, m := range slices.Backward(v.overlays) {
		if !fsx.Beneath(path, m.path) {
			continue
		}
		if m.showsReal && m.isFromReal("."+fsx.Rest(path, m.path)) {
			v.appendNote(sandbox.RemovedFile, path)
		}
		return
	}
}

// isFromReal reports whether the real directory has an entry, or had one that was copied up.
func (m mounted) isFromReal(rel string) bool {
	var st unix.Stat_t
	if unix.Fstatat(m.lowers[len(m.lowers)-1], rel, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return true
	}
	_, err := unix.Lgetxattr(fsx.FdPath(m.upper)+"/"+rel, "user.overlay.origin", nil)
	return err == nil
}

// noteMove is for a rename of the file at a path into a directory.
func (v *view) noteMove(path, dir string) {
	if path != "" && dir != "" && v.mountOf(path) != v.mountOf(dir) {
		v.appendNote(sandbox.MovedFile, path+"\x00"+dir)
	}
}

// mountOf returns the writable mount that a path is on; "" if it is none that the spec names.
func (v *view) mountOf(path string) (mount string) {
	for _, dir := range v.writable {
		if fsx.Within(path, dir) && len(dir) > len(mount) {
			mount = dir
		}
	}
	return mount
}

// appendNote adds to a file beside the control socket. On a full disk, the command's call fails too.
func (v *view) appendNote(name, note string) {
	if v.noteFiles[name] <= 0 {
		const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND | unix.O_CLOEXEC
		v.noteFiles[name], _ = unix.Openat(v.notes, name, flags, 0o600)
	}
	_, _ = unix.Write(v.noteFiles[name], []byte(note+"\x00"))
}
