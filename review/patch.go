package review

import (
	"bufio"
	"compress/zlib"
	"context"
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

// PatchOptions adjust WriteGitPatch.
type PatchOptions struct {
	Context int // in lines
	// Relative has paths start at the project, and not at the top of its repository.
	Relative bool
}

// WriteGitPatch writes the project and ignored scopes as git diff --binary would. Where attributes
// convert a file the patch is of its blobs, for which the real repository's filters are run.
// Like any git patch it has no empty directories, special files, or permissions beyond the executable bit.
func (r *Review) WriteGitPatch(ctx context.Context, w io.Writer, o PatchOptions) error {
	patches := r.allSections()
	if r.Repo.Top != "" {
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
	return writePatches(w, patches, r.Repo.Naming(ctx), o.Context)
}

// WritePatch is WriteGitPatch of the content as it is, with paths that start at the project.
func (r *Review) WritePatch(w io.Writer, lines int) error {
	return writePatches(w, r.allSections(), r.Repo.Naming(context.Background()), lines)
}

func (r *Review) allSections() (patches []filePatch) {
	for _, c := range r.In(Project, Ignored) {
		patches = append(patches, r.sections(c)...)
	}
	return patches
}

// convert puts blobs in the place of working files. prefix makes their names those in the repository.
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

func writePatches(w io.Writer, patches []filePatch, naming gitrepo.Naming, lines int) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	out := &printer{buffer: buffered}
	for _, p := range patches {
		if err := p.write(out, naming, lines); err != nil {
			return fmt.Errorf("%s: %w", text.Path(p.to), err)
		}
	}
	return buffered.Flush()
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
		word := uint32(b.line[at])<<24 | uint32(b.line[at+1])<<16 | uint32(b.line[at+2])<<8 | uint32(b.line[at+3])
		for place := uint32(85 * 85 * 85 * 85); place > 0; place /= 85 {
			encoded = append(encoded, digits[word/place%85])
		}
	}
	b.out.WriteString(string(append(encoded, '\n')))
	b.n = 0
}
