package review

import (
	"bufio"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// PatchOptions adjust WritePatch.
type PatchOptions struct {
	// Context is the number of unchanged lines around each edit.
	Context int
	// Relative makes paths start at the project, and not at the top of the project's repository.
	Relative bool
	// Verbatim makes the patch of the working files' content as it is, and runs no filter. Paths then start at the
	// project.
	Verbatim bool
}

// WritePatch writes the project and ignored scopes as git diff --binary would. If git's attributes convert a file, the
// patch is of the file's blobs, for which the real repository's filters are run. Like any git patch, the patch has no
// empty directories, special files, or permissions beyond the executable bit.
func (r *Review) WritePatch(ctx context.Context, w io.Writer, o PatchOptions) error {
	var patches []filePatch
	for _, c := range r.In(Project, Ignored) {
		patches = append(patches, r.sections(c)...)
	}
	if r.Repo.Top != "" && !o.Verbatim {
		scratch, err := os.MkdirTemp("", "ws-patch-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		prefix := (r.Root + "/")[len(r.Repo.Top)+1:]
		if err := r.convert(ctx, patches, prefix, scratch); err != nil {
			return err
		}
		if o.Relative {
			prefix = ""
		}
		quotes, _ := r.Repo.Git().Line(ctx, "config", "--type=bool", "core.quotePath") // it fails if that is not set
		for i := range patches {
			patches[i].from = prefix + patches[i].from
			patches[i].to = prefix + patches[i].to
			patches[i].isASCII = quotes != "false"
		}
	}
	naming := r.Repo.Naming(ctx)
	buffered := bufio.NewWriterSize(w, 64<<10)
	for _, p := range patches {
		if err := p.write(&printer{buffer: buffered}, naming, o.Context); err != nil {
			return fmt.Errorf("%s: %w", text.Path(p.to), err)
		}
	}
	return buffered.Flush()
}

// convert replaces the working files in patches with the blobs that git would store. prefix turns a name in the project
// into a name in the repository.
func (r *Review) convert(ctx context.Context, patches []filePatch, prefix, scratch string) error {
	var names []string
	for _, p := range patches {
		names = append(names, prefix+p.from, prefix+p.to)
	}
	conversions, err := gitrepo.Conversions(ctx, r.Repo.Git(), slices.Compact(names))
	if err != nil {
		return fmt.Errorf("ws can't tell which files git converts: %w", err)
	}
	isStaged := r.Repo.StagedAsItIs(ctx)
	return fsx.Parallel(len(patches), func(i int) (err error) {
		p := &patches[i]
		from, to := prefix+p.from, prefix+p.to
		if conversions[from].Over(p.old) != conversions[from] && isStaged(from, p.old) {
			return nil // git leaves such endings alone once they are committed
		}
		p.old, err = r.Repo.Blob(ctx, from, conversions[from], p.old, scratch)
		if err == nil {
			p.new, err = r.Repo.Blob(ctx, to, conversions[to], p.new, scratch)
		}
		return err
	})
}

func (p filePatch) write(out *printer, naming gitrepo.Naming, lines int) error {
	d := compare(p.old, p.new, Style{Context: lines})
	if d.Unavailable != "" {
		return errors.New(d.Unavailable)
	}
	if p.isNoChange() {
		return nil // as blobs, they are the same
	}
	out.lines(plain, p.header()...)
	if p.old.SameContent(p.new) {
		return nil
	}
	old, oldErr := naming.Blob(p.old)
	new, newErr := naming.Blob(p.new)
	if err := errors.Join(oldErr, newErr); err != nil {
		return err
	}
	mode := ""
	if gitMode(p.old.Mode) == gitMode(p.new.Mode) {
		mode = fmt.Sprintf(" %o", gitMode(p.new.Mode))
	}
	if d.Binary {
		fmt.Fprintf(out, "index %s..%s%s\nGIT binary patch\n", old, new, mode)
		return p.writeBinary(out)
	}
	fmt.Fprintf(out, "index %s..%s%s\n", old[:naming.Short], new[:naming.Short], mode)
	if len(d.Hunks) > 0 {
		out.lines(plain, p.names()...)
		out.hunks(d)
	}
	return nil
}

func (p filePatch) writeBinary(out *printer) error {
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
		word := binary.BigEndian.Uint32(b.line[at:])
		for place := uint32(85 * 85 * 85 * 85); place > 0; place /= 85 {
			encoded = append(encoded, digits[word/place%85])
		}
	}
	b.out.WriteString(string(append(encoded, '\n')))
	b.n = 0
}
