package artifact

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// Record is one line of a step's blob. Its Kind says which of the other fields are used, and whether content follows
// the line.
type Record struct {
	Kind Kind     `json:"is"`
	Name text.Raw `json:"name,omitempty"` // a path relative to the project, or a ref's name

	Base   *Version `json:"base,omitempty"` // nil if the base is the same as in the step before
	New    *Version `json:"new,omitempty"`
	Marked bool     `json:"marked,omitempty"` // ws sync wrote conflict markers into the file

	From []text.Raw `json:"from,omitempty"`
	To   []text.Raw `json:"to,omitempty"`
	Size int64      `json:"size,omitempty"`
}

// Kind is the type of a Record.
type Kind string

// The kinds of a Record.
const (
	File   Kind = "file"   // Name changes from Base to New. Their content follows, in that order
	Drop   Kind = "drop"   // Name is no longer among the changes
	Git    Kind = "git"    // all that earlier steps said of HEAD, refs and the index is replaced by what follows
	Head   Kind = "head"   // moves From one position To another
	Ref    Kind = "ref"    // Name moves likewise
	Staged Kind = "staged" // Name has other entries in the index
	Pack   Kind = "pack"   // Size bytes of git's objects follow
	Output Kind = "output" // Size bytes that the command printed follow
)

// Version describes what is at a path. The zero Version means that nothing is there.
type Version struct {
	Mode    fsx.Mode `json:"mode,omitempty"`
	Size    int64    `json:"size,omitempty"`
	Link    text.Raw `json:"link,omitempty"`
	Mtime   int64    `json:"mtime_ns,omitempty"`
	Hash    []byte   `json:"hash,omitempty"`    // set if a base's content is not carried
	Unknown bool     `json:"unknown,omitempty"` // the sender does not know the base
}

// Carried returns the number of bytes of content that follow the record for this version. v may be nil.
func (v *Version) Carried() int64 {
	if v == nil || v.Hash != nil {
		return 0
	}
	return v.Size
}

// The longest path, and the longest part of a path, that a filesystem takes.
const (
	longestPath = 4095
	longestName = 255
)

// IsPlainPath reports whether a relative path is valid, stays inside a project, and enters no git directory.
func IsPlainPath(name string) bool {
	isWrong := func(part string) bool {
		return part == "" || part == "." || part == ".." || len(part) > longestName || strings.EqualFold(part, ".git")
	}
	parts := strings.Split(name, "/")
	return len(name) <= longestPath && !strings.Contains(name, "\x00") && !slices.ContainsFunc(parts, isWrong)
}

func (v *Version) isValid() bool {
	if v == nil {
		return true
	}
	hasLink := v.Link != "" && len(v.Link) <= longestPath && !strings.Contains(string(v.Link), "\x00")
	switch {
	case v.Mode != v.Mode.Type()|v.Mode.Perm() || v.Size < 0 || v.Mtime < 0:
		return false
	case v.Mode.IsRegular():
		return v.Link == "" && (v.Hash == nil || len(v.Hash) == len(fsx.Hash{}))
	case v.Mode.IsLink():
		return hasLink && v.Size == 0
	}
	return (v.Mode == 0 || v.Mode.IsDir()) && v.Link == "" && v.Size == 0
}

func (r Record) check() error {
	namesPath := r.Kind == File || r.Kind == Drop || r.Kind == Staged
	switch {
	case !slices.Contains([]Kind{File, Drop, Git, Head, Ref, Staged, Pack, Output}, r.Kind):
		return Refuse("it has a record of the unknown kind %.40q", r.Kind)
	case namesPath && !IsPlainPath(string(r.Name)):
		return Refuse("the path %.200q leads out of the project, or into a git directory", r.Name)
	case r.Kind == File && (r.New == nil || r.New.Hash != nil || r.New.Unknown),
		!r.Base.isValid(), !r.New.isValid(), r.Size < 0:
		return Refuse("what it says of %.200q makes no sense", r.Name)
	}
	return nil
}

// Read calls visit for each record of a step, with a reader of the content that follows the record. visit must read all
// of that content. Nothing that visit has seen can be relied on unless Read returns nil, because the blob's digest is
// checked last.
func (a *Artifact) Read(step Step, visit func(r Record, content io.Reader) error) error {
	if step.Blob == "" {
		return nil
	}
	blob, err := a.openStep(step)
	if err != nil {
		return err
	}
	defer blob.Close()
	const largestWindow = 16 << 20
	plain, err := zstd.NewReader(blob, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow))
	if err != nil {
		return err
	}
	defer plain.Close()
	if err := a.decode(damageNamer{plain}, visit); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, blob)
	return err
}

// damageNamer turns errors in decompressing a blob into refusals, so that they can be told from errors in writing the
// content somewhere.
type damageNamer struct{ io.Reader }

func (d damageNamer) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if _, isOurs := errors.AsType[*fault.Error](err); err != nil && err != io.EOF && !isOurs {
		err = Refuse("a step can't be unpacked: %w", err)
	}
	return n, err
}

func (a *Artifact) decode(plain io.Reader, visit func(Record, io.Reader) error) error {
	lines := bufio.NewReaderSize(plain, longestRecord)
	for {
		line, err := lines.ReadSlice('\n')
		if err == io.EOF && len(line) == 0 {
			return nil
		}
		if err != nil && err != io.EOF && err != bufio.ErrBufferFull {
			return err
		}
		var r Record
		if err != nil || json.Unmarshal(line, &r) != nil {
			return Refuse("a record is cut short, too long, or not JSON")
		}
		if err := r.check(); err != nil {
			return err
		}
		content := &io.LimitedReader{R: lines}
		for _, size := range []int64{r.Base.Carried(), r.New.Carried(), r.Size} {
			content.N += min(size, largestContent+1)
		}
		a.records++
		a.content += content.N
		a.lines += len(line)
		if a.lines > largestRecords {
			return Refuse("its records take more than %s", text.Size(largestRecords))
		}
		if a.records > mostRecords || a.content > largestContent {
			return Refuse("it holds more than %d records or %s", mostRecords, text.Size(largestContent))
		}
		err = visit(r, content)
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || err == nil && content.N > 0 {
			return Refuse("the content of %.200q does not have the size that is given", r.Name)
		}
		if err != nil {
			return err
		}
	}
}
