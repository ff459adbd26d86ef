package gitrepo

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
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

// BlobName is what a tree or an index has at one path: an object and a mode. The mode is 0 if nothing is there.
type BlobName struct {
	Object string // in hex
	Mode   fsx.Mode
}

func (b BlobName) isBlob() bool { return b.Mode.IsRegular() || b.Mode.IsLink() }

// RawChange is the change of one file, as a line of git diff --raw gives it.
type RawChange struct {
	Name, Status string
	Old, New     BlobName
}

var rawFormat = []string{"--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff"}

// RawDiff runs one of git's diff commands, such as diff-files, and returns the changes apart from those of submodules.
func RawDiff(ctx context.Context, g gitcmd.Git, args ...string) ([]RawChange, error) {
	out, err := g.Run(ctx, nil, slices.Concat(args[:1], rawFormat, []string{"--ignore-submodules"}, args[1:])...)
	return ParseRawDiff(out), err
}

// ParseRawDiff reads the output of git diff --raw -z --no-renames.
func ParseRawDiff(out string) (changes []RawChange) {
	for pair := range slices.Chunk(strings.Split(out, "\x00"), 2) {
		if change, ok := parseRaw(pair[0], pair[len(pair)-1]); ok && len(pair) == 2 {
			changes = append(changes, change)
		}
	}
	return changes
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

// largestPointer is the greatest size of a Git LFS pointer. A blob that may be a pointer always stays in memory.
const largestPointer = 1024

// readBlobs returns a version for each name; zero for a name that is no file or link. Content that doesn't fit in
// memory goes into files in the directory scratch. If scratch is "", such a version has a size but can't be read.
//
// objectDirs, if given, are where g finds its objects, so that a few loose blobs can be read without starting git.
func readBlobs(
	ctx context.Context, g gitcmd.Git, names []BlobName, scratch string, objectDirs ...string,
) ([]overlay.Version, error) {
	if versions, ok := ReadLoose(names, objectDirs...); ok {
		return versions, nil
	}
	var objects []string
	for _, name := range names {
		if name.isBlob() {
			objects = append(objects, name.Object)
		}
	}
	versions := make([]overlay.Version, len(names))
	err := g.Stream(ctx, gitcmd.Lines(objects), func(out *bufio.Reader) (err error) {
		reader := blobReader{from: out, scratch: scratch, room: blobMemory}
		for i := 0; i < len(names) && err == nil; i++ {
			if names[i].isBlob() {
				versions[i], err = reader.next(names[i])
			}
		}
		return err
	}, "cat-file", "--batch", "--buffer")
	return versions, err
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
		v = blobVersion(name.Mode, data)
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

// blobVersion returns a blob as a version of a file or a link.
func blobVersion(mode fsx.Mode, data []byte) overlay.Version {
	if mode.IsLink() {
		return overlay.Version{Mode: fsx.Link | 0o777, Link: string(data)}
	}
	return overlay.WithData(mode, data)
}

// ReadChanges returns an entry for each change, in order, with the old and the new content. top is the working tree.
// scratch is a directory for content that does not fit in memory, and objectDirs are where g finds its objects.
func ReadChanges(
	ctx context.Context, g gitcmd.Git, top string, changes []RawChange, scratch string, objectDirs ...string,
) ([]overlay.Entry, error) {
	var names []BlobName
	for _, change := range changes {
		names = append(names, change.Old, change.New)
	}
	versions, err := readBlobs(ctx, g, names, scratch, objectDirs...)
	if err != nil {
		return nil, err
	}
	entries := make([]overlay.Entry, len(changes))
	for i, change := range changes {
		entries[i] = overlay.Entry{Path: top + "/" + change.Name, Before: versions[2*i], After: versions[2*i+1]}
	}
	return entries, nil
}

// Files returns the blobs that a commit has, by name. scratch is a directory for large blobs.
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

// Published returns the content that others get for a blob. That is the blob itself, unless the blob is a Git LFS
// pointer and the file that it points to is in LFS's usual store or at the path checkedOut.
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
