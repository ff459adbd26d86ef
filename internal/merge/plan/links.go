package plan

import (
	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// originals returns the changes that are to be written as hard links and not as copies, each with the file to link to.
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

// canBeCopied reports whether a copy would be as good as the file at path. A copy would lack the file's other names,
// and only root can give a copy a capability.
func canBeCopied(path string) bool {
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return true // whoever copies it reports that
	}
	defer file.Close()
	st, _ := file.Stat()
	return st.Links <= 1 && file.Xattrs()[fsx.Capability] == nil
}

// staysAs reports whether the real file at path is the version v, and the plan does not change the file.
func (p *Plan) staysAs(path string, v overlay.Version) bool {
	real, _, err := overlay.Real(path, overlay.Version{})
	return err == nil && real.Same(v) && p.Find(path) == nil
}
