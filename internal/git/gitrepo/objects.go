package gitrepo

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// Naming is how a repository names its objects: by which hash, and how long an abbreviation is.
type Naming struct {
	sha256 bool
	Short  int // the digits of an abbreviated name
}

// Naming returns how the repository names its objects. It returns git's defaults if there is no repository, or git
// can't say.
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

// NamingFor returns the Naming of a repository that has an object of the given raw name. Short is not set.
func NamingFor(object string) Naming { return Naming{sha256: len(object) == sha256.Size} }

// Blob returns the hex name that some content has as a blob; all zeros if v does not exist.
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

// EmptyTreeLike returns the name of the tree with no files, in a repository that has an object of the given hex name.
func EmptyTreeLike(object string) string {
	if len(object) == 2*sha256.Size {
		return "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
	}
	return "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
}

// LoosePath returns where an objects directory has the loose object of the given hex name. A loose object is one that
// git stores in a file of its own, as it does with whatever was staged or committed since the last git gc.
func LoosePath(objectDir, object string) string {
	return objectDir + "/" + object[:2] + "/" + object[2:]
}

// EncodeLoose returns the content of the file that holds data as a loose blob. The content is the same for either hash.
func EncodeLoose(data []byte) []byte {
	var file bytes.Buffer
	w := objfile.NewWriter(&file)
	_ = w.WriteHeader(plumbing.BlobObject, int64(len(data))) // writing to memory can't fail
	_, _ = w.Write(data)
	_ = w.Close()
	return file.Bytes()
}

// Git inflates and hashes faster than Go does, so ReadLoose only takes on less work than it costs to start git. The
// limits also bound what a file that a task wrote can expand to.
const (
	mostLooseBytes = 32 << 10 // for all the files of one call, compressed
	costOfFile     = 1 << 10  // counted for each file, besides its size
	largestLoose   = 1 << 20  // for one blob, inflated
)

// ReadLoose reads a few small blobs from some objects directories without starting git. It returns a version for each
// name, which is zero for a name that is no file or link. If any blob is packed, large or damaged, ok is false and the
// caller must ask git. Each blob is checked against its name, so a task may have written the directories.
func ReadLoose(names []BlobName, objectDirs ...string) (versions []overlay.Version, ok bool) {
	files := make([]string, len(names))
	room := int64(mostLooseBytes)
	for i, name := range names {
		if !name.isBlob() {
			continue
		}
		for _, dir := range objectDirs {
			if st := fsx.Probe(LoosePath(dir, name.Object)); st.IsRegular() && files[i] == "" {
				files[i] = LoosePath(dir, name.Object)
				room -= st.Size + costOfFile
			}
		}
		if files[i] == "" || room < 0 {
			return nil, false
		}
	}
	versions = make([]overlay.Version, len(names))
	for i, name := range names {
		if !name.isBlob() {
			continue
		}
		data, err := inflateLoose(files[i], plumbing.BlobObject)
		// go-git only computes SHA-1, so its own hash of the object can't be used.
		object, _ := Naming{sha256: len(name.Object) == 2*sha256.Size}.Blob(overlay.WithData(0, data))
		if err != nil || object != name.Object {
			return nil, false
		}
		versions[i] = blobVersion(name.Mode, data)
	}
	return versions, true
}

// inflateLoose returns the content of a loose object of some kind, cut short at largestLoose bytes.
func inflateLoose(file string, wanted plumbing.ObjectType) ([]byte, error) {
	stored, err := fsx.Disk.Open(file, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	r, err := objfile.NewReader(io.NewSectionReader(stored, 0, mostLooseBytes)) // a running task can make it grow
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if kind, _, err := r.Header(); err != nil || kind != wanted {
		return nil, objfile.ErrHeader
	}
	return io.ReadAll(io.LimitReader(r, largestLoose))
}
