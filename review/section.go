//go:build unix

package review

import (
	"fmt"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/text"
)

// gitMode is a mode as git records it; 0 for what git doesn't track.
func gitMode(m fsx.Mode) fsx.Mode {
	switch {
	case m.IsLink():
		return fsx.Link
	case m.IsRegular() && m&0o100 != 0:
		return fsx.Regular | 0o755
	case m.IsRegular():
		return fsx.Regular | 0o644
	}
	return 0
}

// filePatch is one "diff --git" section.
type filePatch struct {
	from, to   string
	old, new   overlay.Version
	similarity int
}

// sections returns none for what git can't express, and two for a change of type.
func (r *Review) sections(c *Change) []filePatch {
	name := strings.TrimPrefix(r.Name(c.Path), "/")
	p := filePatch{name, name, c.Before(), c.New, c.Similarity}
	if c.From != nil {
		p.from = r.Name(c.From.Path)
	}
	for _, v := range []*overlay.Version{&p.old, &p.new} {
		if gitMode(v.Mode) == 0 {
			*v = overlay.Version{}
		}
	}
	switch old, new := gitMode(p.old.Mode), gitMode(p.new.Mode); {
	case p.isNoChange():
		return nil
	case old != 0 && new != 0 && old.Type() != new.Type():
		return []filePatch{{from: name, to: name, old: p.old}, {from: name, to: name, new: p.new}}
	}
	return []filePatch{p}
}

func (p filePatch) isNoChange() bool {
	return gitMode(p.old.Mode) == gitMode(p.new.Mode) && p.old.SameContent(p.new) && p.from == p.to
}

func (p filePatch) header() []string {
	lines := []string{"diff --git " + text.Path("a/"+p.from) + " " + text.Path("b/"+p.to)}
	switch old, new := gitMode(p.old.Mode), gitMode(p.new.Mode); {
	case old == 0:
		lines = append(lines, fmt.Sprintf("new file mode %o", new))
	case new == 0:
		lines = append(lines, fmt.Sprintf("deleted file mode %o", old))
	case old != new:
		lines = append(lines, fmt.Sprintf("old mode %o", old), fmt.Sprintf("new mode %o", new))
	}
	if p.from != p.to {
		lines = append(lines,
			fmt.Sprintf("similarity index %d%%", p.similarity),
			"rename from "+text.Path(p.from),
			"rename to "+text.Path(p.to),
		)
	}
	return lines
}

func (p filePatch) names() []string {
	side := func(name string, v overlay.Version) string {
		if !v.Mode.Exists() {
			return "/dev/null"
		}
		if strings.Contains(name, " ") {
			return text.Path(name) + "\t"
		}
		return text.Path(name)
	}
	return []string{"--- " + side("a/"+p.from, p.old), "+++ " + side("b/"+p.to, p.new)}
}
