package artifact

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"golang.org/x/sys/unix"
)

// As a file, an artifact is an OCI layout in a tar archive, which other tools can copy to a registry.

// layoutMark is the file that marks an OCI layout. As a file, an artifact is such a layout in a tar archive, which
// other tools can copy to a registry.
const layoutMark = "oci-layout"

// IsFile reports whether the place that the user gave to push or pull is a file's path, and not a reference in a
// registry.
func IsFile(place string) bool {
	return strings.HasPrefix(place, "./") || strings.HasPrefix(place, "../") || strings.HasPrefix(place, "/")
}

func blobName(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }

// CheckReplaceable fails if writing to a path would destroy anything but an artifact.
func CheckReplaceable(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	}
	earlier, err := OpenFile(path)
	if err != nil {
		return fault.New(fault.Usage, "%s is there already, and is no workspace", text.Path(path)).
			Next("name another file, or remove it")
	}
	earlier.Close()
	return nil
}

// WriteFile writes the artifact to a tar file. The file appears at path only once it is complete and on the disk.
func (a *Artifact) WriteFile(path string) error {
	part := filepath.Join(filepath.Dir(path), ".ws-push-"+rand.Text()[:8])
	file, err := os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(part)
	out := bufio.NewWriterSize(file, 256<<10)
	if err := errors.Join(a.writeArchive(tar.NewWriter(out)), out.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(part, path)
}

func (a *Artifact) writeArchive(archive *tar.Writer) (err error) {
	add := func(name string, size int64, content io.Reader) {
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644})
		}
		if err == nil {
			_, err = io.Copy(archive, content)
		}
	}
	addData := func(name string, data []byte) { add(name, int64(len(data)), bytes.NewReader(data)) }
	digest, _ := v1.NewHash(digestOf(a.raw)) // it is well formed
	top := v1.Descriptor{MediaType: types.OCIManifestSchema1, Digest: digest, Size: int64(len(a.raw))}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, Manifests: []v1.Descriptor{top}})
	addData(layoutMark, []byte(`{"imageLayoutVersion":"1.0.0"}`))
	addData("index.json", index)
	addData(blobName(digest.String()), a.raw)
	for _, listed := range a.listed() {
		blob, failure := a.blobs.open(listed)
		if failure != nil {
			return failure
		}
		add(blobName(listed.Digest.String()), listed.Size, blob)
		blob.Close()
	}
	return errors.Join(err, archive.Close())
}

// listed returns the descriptor of each of the artifact's blobs, once.
func (a *Artifact) listed() []v1.Descriptor {
	isSummary := func(d v1.Descriptor) bool { return d.Digest == a.manifest.Config.Digest }
	return append([]v1.Descriptor{a.manifest.Config}, slices.DeleteFunc(slices.Clone(a.manifest.Layers), isSummary)...)
}

// archive is an open tar file, with the position of each member.
type archive struct {
	file    *os.File
	members map[string]*io.SectionReader
}

// OpenFile opens an artifact in a tar file, such as WriteFile writes.
func OpenFile(path string) (*Artifact, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // a FIFO must not block
	if err != nil {
		return nil, fault.New(fault.Usage, "%w", err).Next("name a file that ws push wrote")
	}
	from := archive{file, map[string]*io.SectionReader{}}
	a, err := from.load()
	if err != nil {
		file.Close()
	}
	return a, err
}

func (from archive) load() (*Artifact, error) {
	members := tar.NewReader(from.file)
	for {
		header, err := members.Next()
		if err == io.EOF {
			break
		}
		offset, seekErr := from.file.Seek(0, io.SeekCurrent)
		if err := cmp.Or(err, seekErr); err != nil || len(from.members) > 2*mostSteps {
			return nil, Refuse("the file is cut short, or is no workspace (%v)", err)
		}
		from.members[strings.TrimPrefix(header.Name, "./")] = io.NewSectionReader(from.file, offset, header.Size)
	}
	var index v1.IndexManifest
	if json.Unmarshal(from.document("index.json"), &index) != nil || len(index.Manifests) != 1 {
		return nil, Refuse("the file is no OCI layout of one workspace")
	}
	digest := index.Manifests[0].Digest.String()
	raw := from.document(blobName(digest))
	if digestOf(raw) != digest {
		return nil, Refuse("its manifest does not have its digest")
	}
	return load(raw, from)
}

// document returns the content of a small member, or nil if there is no such member.
func (from archive) document(name string) []byte {
	member := from.members[name]
	if member == nil {
		return nil
	}
	data, _ := io.ReadAll(io.NewSectionReader(member, 0, largestDocument)) // the caller rejects incomplete data
	return data
}

func (from archive) open(listed v1.Descriptor) (io.ReadCloser, error) {
	member := from.members[blobName(listed.Digest.String())]
	if member == nil {
		return nil, Refuse("the file lacks the blob %.80s", listed.Digest)
	}
	return io.NopCloser(io.NewSectionReader(member, 0, member.Size())), nil
}

func (from archive) close() { from.file.Close() }
