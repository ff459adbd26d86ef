package review

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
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
	isASCII    bool // other bytes in names are escaped
}

// sections returns the sections of a patch for c: usually one, none for what git can't express, and two for a change of
// type.
func (r *Review) sections(c *Change) []filePatch {
	name := strings.TrimPrefix(r.Name(c.Path), "/")
	p := filePatch{from: name, to: name, old: c.Before(), new: c.New, similarity: c.Similarity}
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
	lines := []string{"diff --git " + p.quote("a/"+p.from) + " " + p.quote("b/"+p.to)}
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
			"rename from "+p.quote(p.from),
			"rename to "+p.quote(p.to),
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
			return p.quote(name) + "\t"
		}
		return p.quote(name)
	}
	return []string{"--- " + side("a/"+p.from, p.old), "+++ " + side("b/"+p.to, p.new)}
}

func (p filePatch) quote(name string) string {
	quoted := text.Path(name)
	if !p.isASCII || !strings.ContainsFunc(quoted, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return quoted
	}
	if quoted != name {
		quoted = quoted[1 : len(quoted)-1]
	}
	var escaped []byte
	for _, b := range []byte(quoted) {
		if b >= utf8.RuneSelf {
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return `"` + string(escaped) + `"`
}
