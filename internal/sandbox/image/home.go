package image

import (
	"cmp"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// Home returns the home directory that Docker would give a command: the image's HOME, or else that of the image's user
// in /etc/passwd. It returns "" if the image has neither.
func (h *Held) Home() (home string) {
	for _, setting := range h.Env {
		if value, isHome := strings.CutPrefix(setting, "HOME="); isHome {
			home = value
		}
	}
	if path.IsAbs(home) {
		return path.Clean(home)
	}
	user, _, _ := strings.Cut(cmp.Or(h.User, "0"), ":")
	for line := range strings.Lines(h.Text("/etc/passwd")) {
		const name, uid, dir = 0, 2, 5
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) <= dir || fields[name] != user && fields[uid] != user {
			continue
		}
		if _, exists := h.Dir(fields[dir]); exists && path.IsAbs(fields[dir]) {
			return path.Clean(fields[dir])
		}
		break
	}
	return ""
}

// Dir returns the absolute path in the image that the path of a directory leads to, and whether there is a directory.
// If there is none, it returns dir.
func (h *Held) Dir(dir string) (_ string, exists bool) {
	root, err := os.OpenRoot(h.Root)
	if err != nil {
		return dir, false
	}
	defer root.Close()
	resolved, err := (&walk{tree: &tree{root: root}}).follow(".", dir)
	if err != nil {
		return dir, false
	}
	return path.Join("/", resolved), true
}

// WorkDir returns the image's WORKDIR, or "" if it has none but the root.
func (h *Held) WorkDir() string {
	if h.WorkingDir == nil || path.Join("/", *h.WorkingDir) == "/" || strings.Contains(*h.WorkingDir, "\x00") {
		return ""
	}
	return path.Join("/", *h.WorkingDir)
}

// Place is like Dir, for an absolute path whose last parts may be missing. isPlace is false if a file or a broken link
// is in the way.
func (h *Held) Place(dir string) (_ string, isPlace bool) {
	dir = path.Clean(dir)
	if resolved, exists := h.Dir(dir); exists || dir == "/" {
		return resolved, exists
	}
	parent, isPlace := h.Place(path.Dir(dir))
	dir = path.Join(parent, path.Base(dir))
	_, err := os.Lstat(h.Root + dir)
	return dir, isPlace && os.IsNotExist(err)
}

// Text returns the start of a small file of the image, or "" if there is none.
func (h *Held) Text(name string) string {
	const longest = 1 << 20
	for range mostLinks {
		dir, exists := h.Dir(path.Dir(name))
		if !exists {
			break
		}
		real := path.Join(h.Root, dir, path.Base(name))
		if file, err := os.OpenFile(real, os.O_RDONLY|unix.O_NOFOLLOW, 0); err == nil {
			defer file.Close()
			content, _ := io.ReadAll(io.LimitReader(file, longest)) // a directory has no text
			return string(content)
		}
		target, err := os.Readlink(real)
		if err != nil {
			break
		}
		if path.IsAbs(target) {
			dir = "/"
		}
		name = path.Join(dir, target)
	}
	return ""
}
