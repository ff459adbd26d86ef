package gitrepo

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// BlobName is an entry of a tree or an index. Its mode is 0 if there is none.
type BlobName struct {
	Object string // in hex
	Mode   fsx.Mode
}

func (b BlobName) isBlob() bool { return b.Mode.IsRegular() || b.Mode.IsLink() }

// RawChange is a line of git diff --raw.
type RawChange struct {
	Name, Status string
	Old, New     BlobName
}

var rawFormat = []string{"--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff"}

// RawDiff runs one of git's diffs, and leaves submodules out.
func RawDiff(ctx context.Context, g gitcmd.Git, args ...string) (changes []RawChange, _ error) {
	items, err := g.List(ctx, slices.Concat(args[:1], rawFormat, []string{"--ignore-submodules"}, args[1:])...)
	for pair := range slices.Chunk(items, 2) {
		if change, ok := parseRaw(pair[0], pair[len(pair)-1]); ok {
			changes = append(changes, change)
		}
	}
	return changes, err
}

// parseRaw reads ":MODE MODE OBJECT OBJECT STATUS".
func parseRaw(line, name string) (_ RawChange, ok bool) {
	fields := strings.Fields(line)
	if len(fields) != 5 || !strings.HasPrefix(fields[0], ":") {
		return RawChange{}, false
	}
	mode := func(octal string) fsx.Mode {
		number, _ := strconv.ParseUint(octal, 8, 32)
		return fsx.Mode(number)
	}
	return RawChange{
		name, fields[4], BlobName{fields[2], mode(fields[0][1:])}, BlobName{fields[3], mode(fields[1])},
	}, true
}

// blobMemory is how much of the blobs that one call reads stays in memory.
const blobMemory = 64 << 20

// largestPointer is LFS's own limit. Blobs that may be one stay in memory regardless.
const largestPointer = 1024

// readBlobs reads the content of some entries. What doesn't fit in memory goes into files
// in the directory scratch; if that is "", it is described and can't be read.
func readBlobs(ctx context.Context, g gitcmd.Git, names []BlobName, scratch string) ([]overlay.Version, error) {
	versions := make([]overlay.Version, len(names))
	var input, stderr bytes.Buffer
	for _, name := range names {
		if name.isBlob() {
			input.WriteString(name.Object + "\n")
		}
	}
	if input.Len() == 0 {
		return versions, nil
	}
	cmd := g.Command(ctx, "cat-file", "--batch", "--buffer")
	cmd.Stdin = &input
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	reader := blobReader{from: bufio.NewReader(pipe), scratch: scratch, room: blobMemory}
	for i := 0; i < len(names) && err == nil; i++ {
		if names[i].isBlob() {
			versions[i], err = reader.next(names[i])
		}
	}
	pipe.Close()
	if err := errors.Join(err, cmd.Wait()); err != nil {
		return nil, fmt.Errorf("git cat-file: %s (%w)", bytes.TrimSpace(stderr.Bytes()), err)
	}
	return versions, nil
}

// blobReader reads the output of git cat-file --batch.
type blobReader struct {
	from    *bufio.Reader
	scratch string
	room    int64
}

func (r *blobReader) next(name BlobName) (v overlay.Version, err error) {
	var object, kind string
	var size int64
	header, _ := r.from.ReadString('\n')
	if n, _ := fmt.Sscan(header, &object, &kind, &size); n < 3 {
		return v, fmt.Errorf("the object %s is missing", name.Object)
	}
	switch {
	case size <= overlay.MaxText && (size <= max(r.room, largestPointer) || name.Mode.IsLink()):
		r.room -= size
		data := make([]byte, size)
		_, err = io.ReadFull(r.from, data)
		v = blobVersion(name.Mode, size, data)
	case r.scratch == "":
		_, err = io.CopyN(io.Discard, r.from, size)
		v = overlay.Version{Mode: name.Mode, Size: size, Hash: fsx.HashBytes([]byte(object))}
	default:
		v, err = r.spill(size)
		v.Mode = name.Mode
	}
	if err == nil {
		_, err = r.from.Discard(len("\n"))
	}
	return v, err
}

func (r *blobReader) spill(size int64) (none overlay.Version, _ error) {
	file, err := os.CreateTemp(r.scratch, "blob-")
	if err != nil {
		return none, err
	}
	defer file.Close()
	if _, err := io.CopyN(file, r.from, size); err != nil {
		return none, err
	}
	return overlay.Describe(fsx.Source{Rel: file.Name()}, fsx.Probe(file.Name()))
}

// blobVersion describes a blob of the given size, of which data is at most the first overlay.MaxText bytes.
func blobVersion(mode fsx.Mode, size int64, data []byte) overlay.Version {
	switch {
	case mode.IsLink():
		return overlay.Version{Mode: fsx.Link | 0o777, Link: string(data)}
	case size > overlay.MaxText:
		return overlay.Version{Mode: mode, Size: size}
	}
	return overlay.WithData(mode, data)
}

// Sides reads the old and the new content of changes, and returns those sorted.
func Sides(
	ctx context.Context, g gitcmd.Git, top string, changes []RawChange, scratch string,
) ([]overlay.Entry, error) {
	entries, err := sidesInOrder(ctx, g, top, changes, scratch)
	overlay.Sort(entries)
	return entries, err
}

func sidesInOrder(
	ctx context.Context, g gitcmd.Git, top string, changes []RawChange, scratch string,
) ([]overlay.Entry, error) {
	var names []BlobName
	for _, change := range changes {
		names = append(names, change.Old, change.New)
	}
	versions, err := readBlobs(ctx, g, names, scratch)
	if err != nil {
		return nil, err
	}
	entries := make([]overlay.Entry, len(changes))
	for i, change := range changes {
		entries[i] = overlay.Entry{Path: top + "/" + change.Name, Before: versions[2*i], After: versions[2*i+1]}
	}
	return entries, nil
}

// Files returns the blobs that a commit has at some names. scratch is a directory for large ones.
func (r Repo) Files(
	ctx context.Context, commit string, names []string, scratch string,
) (map[string]overlay.Version, error) {
	files := map[string]overlay.Version{}
	if commit == "" {
		return files, nil
	}
	git := r.FetchingGit()
	listed, err := git.List(ctx, "ls-tree", "-r", "-z", "--full-tree", commit)
	if err != nil {
		return nil, err
	}
	inTree := map[string]string{}
	for _, line := range listed {
		entry, name, _ := strings.Cut(line, "\t")
		inTree[name] = entry
	}
	wanted := make([]BlobName, len(names))
	for i, name := range names {
		var kind string
		_, _ = fmt.Sscanf(inTree[name], "%o %s %s", &wanted[i].Mode, &kind, &wanted[i].Object) // or it has none
	}
	versions, err := readBlobs(ctx, git, wanted, scratch)
	for i, v := range versions {
		files[names[i]] = v
	}
	return files, err
}

// Published returns what others can read of a blob: for an LFS pointer the file itself, if that
// is in the usual store or at the path checkedOut.
func (r Repo) Published(blob overlay.Version, checkedOut string) overlay.Version {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:"
	rest, isPointer := bytes.CutPrefix(blob.Source.Data, []byte(pointer))
	name, _, _ := strings.Cut(string(rest[:min(len(rest), 2*sha256.Size+1)]), "\n")
	if !isPointer || !gitstate.IsObjectName(name) {
		return blob
	}
	v, _, err := overlay.Real(r.Common+"/lfs/objects/"+name[:2]+"/"+name[2:4]+"/"+name, overlay.Version{})
	if err != nil || !v.Mode.IsRegular() {
		v, _, _ = overlay.Real(checkedOut, overlay.Version{})
		hash := sha256.New()
		if _, err := v.WriteTo(hash); err != nil || hex.EncodeToString(hash.Sum(nil)) != name {
			return blob
		}
	}
	v.Mode = blob.Mode
	return v
}

// Naming is how a repository names its objects.
type Naming struct {
	sha256 bool
	Short  int // the digits of an abbreviated name
}

// Naming is that of a new repository if there is none, or git can't say.
func (r Repo) Naming(ctx context.Context) Naming {
	n := Naming{Short: 7}
	if r.Top == "" {
		return n
	}
	out, _ := r.Git().Run(ctx, nil, "rev-parse", "--show-object-format", "--short", "HEAD") // HEAD may be unborn
	words := strings.Fields(out)
	n.sha256 = len(words) > 0 && words[0] == "sha256"
	if len(words) > 1 && words[1] != "HEAD" {
		n.Short = len(words[1])
	}
	return n
}

// NamingFor returns that of the repository with an object of some raw name.
func NamingFor(object string) Naming { return Naming{sha256: len(object) == sha256.Size} }

// Blob returns the name of some content; zeros for none.
func (n Naming) Blob(v overlay.Version) (string, error) {
	hash := sha1.New()
	if n.sha256 {
		hash = sha256.New()
	}
	if !v.Mode.Exists() {
		return strings.Repeat("00", hash.Size()), nil
	}
	fmt.Fprintf(hash, "blob %d\x00", max(v.Size, int64(len(v.Link))))
	_, err := v.WriteTo(hash)
	return hex.EncodeToString(hash.Sum(nil)), err
}
