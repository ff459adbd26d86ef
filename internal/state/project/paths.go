package project

import (
	"path/filepath"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// Directory returns the real path of a directory that must exist.
func Directory(path string) (string, error) {
	resolved, err := filepath.Abs(path)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil {
		return "", fault.New(fault.Usage, "%w", err).Next("name a directory that exists")
	}
	if !fsx.Probe(resolved).IsDir() {
		return "", fault.New(fault.Usage, "%s is not a directory", text.Path(path)).Next("name a directory")
	}
	return resolved, nil
}

// Resolve follows the symbolic links in the part of an absolute path that exists, and keeps the rest as it is.
func Resolve(path string) string {
	if fsx.Probe(path).IsDir() {
		return path
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	return filepath.Join(Resolve(filepath.Dir(path)), filepath.Base(path))
}

// Absolute returns the clean, absolute form of a path that the user typed.
func (p *Project) Absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.Dir, path)
}

// Locate turns a path that the user typed into the path that a workspace's entries use. Links in the project are not
// followed, because the workspace may have replaced them.
func (p *Project) Locate(typed string) string {
	path := p.Absolute(typed)
	if fsx.Within(path, p.Root) || path == "/" {
		return path
	}
	if Resolve(path) == p.Root {
		return p.Root
	}
	return filepath.Join(Resolve(fsx.Parent(path)), fsx.Base(path))
}

// Abbreviate returns a path as messages show it: relative to the project or to ~ where possible, and quoted if need be.
func (p *Project) Abbreviate(path string) string {
	if fsx.Beneath(path, p.Root) {
		path = path[len(p.Root)+1:]
	} else if p.Home != "" && fsx.Beneath(path, p.Home) {
		path = "~" + path[len(p.Home):]
	}
	return text.Path(path)
}
