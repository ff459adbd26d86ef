package plan

import (
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// originals returns, for each change that is to be a hard link and no copy, the file that it is to be a name of.
func (p *Plan) originals() map[*Change]string {
	type file struct {
		twin string
		hash fsx.Hash
		mode fsx.Mode
	}
	originals := map[*Change]string{}
	first := map[file]string{}
	for _, c := range p.Changes {
		if !c.New.Mode.IsRegular() || c.Scope == Git || c.Attrs != nil {
			continue
		}
		key := file{c.New.Twin, c.New.Hash, c.New.Mode}
		switch displaced := c.New.Source.File(); {
		case p.isUndo && displaced != c.Path && !canBeCopied(displaced):
			originals[c] = displaced
		case c.From != nil && c.From.Old.Same(c.New) && !canBeCopied(c.From.Path):
			originals[c] = c.From.Path
		case key.twin == "":
		case first[key] != "":
			originals[c] = first[key]
		case p.staysAs(key.twin, c.New):
			first[key] = key.twin
			originals[c] = key.twin
		default:
			first[key] = c.Path
		}
	}
	return originals
}

// canBeCopied reports whether a copy would be as good as a file. It would lack the file's other names, and only root
// can give it a capability.
func canBeCopied(path string) bool {
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return true // whoever copies it reports that
	}
	defer file.Close()
	st, _ := file.Stat()
	return st.Links <= 1 && file.Xattrs()[fsx.Capability] == nil
}

// staysAs reports whether a real file has a version, and keeps that.
func (p *Plan) staysAs(path string, v overlay.Version) bool {
	real, _, err := overlay.Real(path, overlay.Version{})
	return err == nil && real.Same(v) && p.Find(path) == nil
}
