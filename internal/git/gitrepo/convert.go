package gitrepo

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/overlay"
)

// Conversion is how a working file can differ from its blob.
type Conversion int

const (
	AsItIs      Conversion = iota // not at all
	LineEndings                   // only in line endings
	IfText                        // in line endings, unless the file looks binary or was committed with CRLF
	Rewritten                     // by a filter, an encoding or ident
)

// Conversions returns, by name, the conversion that attributes and settings give each file.
// options are passed to git check-attr.
func Conversions(
	ctx context.Context, g gitcmd.Git, names []string, options ...string,
) (map[string]Conversion, error) {
	found := map[string]Conversion{}
	if len(names) == 0 {
		return found, nil
	}
	var autocrlf string
	var setting errgroup.Group
	setting.Go(func() (err error) {
		autocrlf, err = g.Line(ctx, "config", "--type=bool-or-str", "--default=false", "core.autocrlf")
		return err
	})
	attributes := []string{"text", "crlf", "eol", "filter", "working-tree-encoding", "ident"}
	args := slices.Concat([]string{"check-attr", "-z", "--stdin"}, options, attributes)
	out, err := g.Run(ctx, gitcmd.Joined(names), args...)
	if err := setting.Wait(); err != nil {
		return nil, err
	}
	perFile := 3 * len(attributes) // the file, the attribute and its value
	for fields := range slices.Chunk(strings.Split(out, "\x00"), perFile) {
		if len(fields) < perFile {
			break
		}
		values := map[string]string{}
		for row := range slices.Chunk(fields, 3) {
			values[row[1]] = row[2]
		}
		found[fields[0]] = conversionOf(values, !isFalse(autocrlf))
	}
	return found, err
}

func conversionOf(values map[string]string, autocrlf bool) Conversion {
	has := func(name string) bool { return values[name] != "unspecified" && values[name] != "unset" }
	switch {
	case has("filter") || has("working-tree-encoding") || has("ident"):
		return Rewritten
	case values["text"] == "unset":
		return AsItIs
	case values["text"] == "auto":
		return IfText
	case has("text") || has("crlf") || has("eol"):
		return LineEndings
	case autocrlf:
		return IfText
	}
	return AsItIs
}

// Over returns how git add would convert a file, given the blob that the index has for it. git hash-object ignores the
// index, and would convert a file that was committed with CRLF.
func (how Conversion) Over(blob overlay.Version) Conversion {
	if how != IfText {
		return how
	}
	if data, _, _ := blob.Text(); bytes.Contains(data, []byte("\r\n")) {
		return AsItIs
	}
	return how
}

// leaves reports whether the conversion is sure to leave some content as it is, so that git need not be started.
func (how Conversion) leaves(v overlay.Version) bool {
	if how == AsItIs || !v.Mode.IsRegular() {
		return true
	}
	if how == Rewritten || v.Size > overlay.MaxText {
		return false
	}
	data, isText, err := v.Text()
	return err == nil && (!bytes.ContainsRune(data, '\r') || how == IfText && !isText)
}

// Blob returns a working file as git add would store it under a name. It adds no object to the
// repository, though a filter may keep what it likes. scratch is a directory for the result.
func (r Repo) Blob(
	ctx context.Context, name string, how Conversion, v overlay.Version, scratch string,
) (overlay.Version, error) {
	if how.leaves(v) {
		return v, nil
	}
	git := r.Git("GIT_OBJECT_DIRECTORY=" + scratch)
	object, err := Store(ctx, git, name, how, v)
	if err != nil {
		return v, err
	}
	blobs, err := readBlobs(ctx, git, []BlobName{{object, v.Mode}}, scratch, scratch)
	if err != nil {
		return v, err
	}
	return blobs[0], nil
}

// Store writes a working file as an object, as git add would, and returns the object's hex name.
func Store(ctx context.Context, g gitcmd.Git, name string, how Conversion, v overlay.Version) (string, error) {
	// Git would refuse a file with mixed line endings only to keep them from being added.
	args := []string{"-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", "--path=" + name}
	if how == AsItIs {
		args[len(args)-1] = "--no-filters"
	}
	content, writer := io.Pipe()
	go func() {
		_, err := v.WriteTo(writer)
		writer.CloseWithError(err)
	}()
	defer content.Close()
	out, err := g.Feed(ctx, content, args...)
	if err != nil {
		return "", fmt.Errorf("converting %s: %w", name, err)
	}
	return strings.TrimSpace(out), nil
}

// StoreBlobs writes content to the repository with no conversion, and returns the objects' hex names. scratch is a
// directory for temporary files.
func (r Repo) StoreBlobs(ctx context.Context, blobs []overlay.Version, scratch string) ([]string, error) {
	files := make([]string, len(blobs))
	err := fsx.Parallel(len(blobs), func(i int) error {
		files[i] = "blob-" + strconv.Itoa(i)
		file, err := os.Create(scratch + "/" + files[i])
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = blobs[i].WriteTo(file)
		return err
	})
	if err != nil || len(blobs) == 0 {
		return nil, err
	}
	git := r.GitIn(scratch, "GIT_DIR="+r.Dir, "GIT_WORK_TREE="+scratch)
	out, err := git.Run(ctx, []byte(strings.Join(files, "\n")), "hash-object", "-w", "--no-filters", "--stdin-paths")
	return strings.Fields(out), err
}

// StagedAsItIs returns a function that reports whether the index has exactly some content at a name, with no
// conversion. The index is read at the first call.
func (r Repo) StagedAsItIs(ctx context.Context) func(name string, v overlay.Version) bool {
	read := sync.OnceValues(r.Index)
	naming := sync.OnceValue(func() Naming { return r.Naming(ctx) })
	return func(name string, v overlay.Version) bool {
		staged, _ := read() // then it has nothing
		object, _ := naming().Blob(v)
		found := staged.Lookup(name)
		return len(found) == 1 && found[0].Hex() == object
	}
}
