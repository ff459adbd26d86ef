//go:build linux

package mounts

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// BeforeRename is called while a command waits in rename(2). from and to are the call's paths, and toDir is the
// directory that to is in; each is "" if nothing is there. exchange means that the call swaps the two paths.
//
// BeforeRename writes the notes sandbox.RemovedFile and sandbox.MovedFile, and copies up a directory if the kernel
// could not rename it otherwise. Whether the call is allowed, and what it does, is still up to the kernel.
func (v *View) BeforeRename(from, to, toDir string, exchange bool) {
	v.noteRemoval(from)
	v.noteRemoval(to)
	if from != "" && toDir != "" && v.mountOf(from) != v.mountOf(toDir) {
		v.appendNote(sandbox.MovedFile, from+"\x00"+toDir)
	}
	v.copyUpIfLower(from)
	if exchange {
		v.copyUpIfLower(to)
	}
}

// overlayAbove returns the innermost overlay that path lies beneath, and the path from the overlay's top, as "./a/b".
func (v *View) overlayAbove(path string) (_ mounted, rel string, found bool) {
	for _, m := range slices.Backward(v.overlays) {
		if fsx.Beneath(path, m.path) {
			return m, "." + fsx.Rest(path, m.path), true
		}
	}
	return mounted{}, "", false
}

// IsOnlyLower reports whether an existing path is in an overlay and has not been copied to the upper directory.
func (v *View) IsOnlyLower(path string) bool {
	var st unix.Stat_t
	m, rel, found := v.overlayAbove(path)
	return found && unix.Fstatat(m.upper, rel, &st, unix.AT_SYMLINK_NOFOLLOW) != nil
}

// noteRemoval notes a real file that is about to be renamed, or renamed over.
//
// An overlay keeps no trace of a real file that a command has renamed another over, as sed -i does. If the user then
// deletes the real file, nothing would tell that the command had seen it, and the command's file would pass for new.
// Deletions are not reported to init: that would double their cost, and a signal could make one fail with EINTR.
func (v *View) noteRemoval(path string) {
	if m, rel, found := v.overlayAbove(path); found && m.showsReal && m.isFromReal(rel) {
		v.appendNote(sandbox.RemovedFile, path)
	}
}

// isFromReal reports whether the real directory has an entry at rel, or had one that the kernel has copied up.
func (m mounted) isFromReal(rel string) bool {
	var st unix.Stat_t
	if unix.Fstatat(m.lowers[len(m.lowers)-1], rel, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return true
	}
	_, err := unix.Lgetxattr(fsx.FdPath(m.upper)+"/"+rel, "user.overlay.origin", nil)
	return err == nil
}

// mountOf returns the innermost writable mount that holds path, or "" if there is none.
func (v *View) mountOf(path string) (mount string) {
	for _, dir := range v.writable {
		if fsx.Within(path, dir) && len(dir) > len(mount) {
			mount = dir
		}
	}
	return mount
}

// appendNote adds a record to the note of that name. It ignores errors: on a full disk the command's call fails too.
func (v *View) appendNote(name, note string) {
	if v.noteFiles[name] <= 0 {
		const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND | unix.O_CLOEXEC
		v.noteFiles[name], _ = unix.Openat(v.notes, name, flags, 0o600)
	}
	_, _ = unix.Write(v.noteFiles[name], []byte(note+"\x00"))
}
