//go:build unix

package review

import (
	"bufio"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io"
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
	case old == new && p.old.SameContent(p.new) && p.from == p.to:
		return nil
	case old != 0 && new != 0 && old.Type() != new.Type():
		return []filePatch{{from: name, to: name, old: p.old}, {from: name, to: name, new: p.new}}
	}
	return []filePatch{p}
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

// WritePatch writes the project and ignored scopes as a patch for git apply.
// Like any git patch it has no empty directories, special files, or permissions
// beyond the executable bit.
func (r *Review) WritePatch(w io.Writer, context int) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	out := &printer{buffer: buffered}
	for _, c := range r.in(Project, Ignored) {
		for _, p := range r.sections(c) {
			d := compare(p.old, p.new, context)
			if d.Unavailable != "" {
				return fmt.Errorf("%s: %s", text.Path(p.to), d.Unavailable)
			}
			out.lines(plain, p.header()...)
			if d.Binary {
				if err := r.writeBinary(out, p); err != nil {
					return fmt.Errorf("%s: %w", text.Path(p.to), err)
				}
			} else if len(d.Hunks) > 0 {
				out.lines(plain, p.names()...)
				out.hunks(d)
			}
		}
	}
	return buffered.Flush()
}

func (r *Review) writeBinary(out *printer, p filePatch) error {
	newHash := sha1.New
	config, _ := fsx.ReadFile(fsx.Disk, r.repo.Common+"/config")
	if strings.Contains(string(config), "objectformat = sha256") {
		newHash = sha256.New
	}
	var names [2][]byte
	for i, v := range []overlay.Version{p.old, p.new} {
		hash := newHash()
		fmt.Fprintf(hash, "blob %d\x00", v.Size)
		if _, err := v.WriteTo(hash); err != nil {
			return err
		}
		names[i] = hash.Sum(nil)
		if !v.Mode.Exists() {
			clear(names[i])
		}
	}
	fmt.Fprintf(out, "index %x..%x\nGIT binary patch\n", names[0], names[1])
	for _, v := range []overlay.Version{p.new, p.old} { // the second makes it reversible
		fmt.Fprintf(out, "literal %d\n", v.Size)
		lines := &base85Lines{out: out}
		deflate, _ := zlib.NewWriterLevel(lines, zlib.BestSpeed)
		if _, err := v.WriteTo(deflate); err != nil {
			return err
		}
		deflate.Close()
		lines.flush()
		out.WriteString("\n")
	}
	return nil
}

// base85Lines writes git's binary lines: a letter for the length, then up to 52 bytes in base 85.
type base85Lines struct {
	out  *printer
	line [52]byte
	n    int
}

func (b *base85Lines) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		copied := copy(b.line[b.n:], rest)
		b.n += copied
		rest = rest[copied:]
		if b.n == len(b.line) {
			b.flush()
		}
	}
	return len(p), nil
}

func (b *base85Lines) flush() {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	if b.n == 0 {
		return
	}
	clear(b.line[b.n:])
	encoded := append(make([]byte, 0, 67), digits[9+b.n])
	for at := 0; at < b.n; at += 4 {
		word := uint32(b.line[at])<<24 | uint32(b.line[at+1])<<16 | uint32(b.line[at+2])<<8 | uint32(b.line[at+3])
		for place := uint32(85 * 85 * 85 * 85); place > 0; place /= 85 {
			encoded = append(encoded, digits[word/place%85])
		}
	}
	b.out.WriteString(string(append(encoded, '\n')))
	b.n = 0
}
