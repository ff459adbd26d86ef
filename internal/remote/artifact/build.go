package artifact

import (
	"bufio"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
)

// Builder makes an artifact: call Blob for each step, and then Finish.
type Builder struct {
	Dir     string          // an existing directory, in which the blobs are kept
	blobs   []v1.Descriptor // of the steps
	records int
	content int64
}

// Writer writes the blob of one step. The caller adds a record, and then writes the record's content, if it has any.
type Writer struct {
	io.Writer
	builder *Builder
}

// Add writes a record. It fails if the artifact would outgrow its limits.
func (w Writer) Add(r Record) error {
	b := w.builder
	b.records++
	b.content += r.Base.Carried() + r.New.Carried() + r.Size
	if b.records > mostRecords || b.content > largestContent {
		return tooLarge()
	}
	return json.NewEncoder(w).Encode(r)
}

func tooLarge() error {
	return fault.New(fault.Failed, "an artifact can hold %d steps, %d records and %s",
		mostSteps, mostRecords, text.Size(largestContent)).
		Next("discard what needn't go, or push a fork that is rewound")
}

// Blob makes the blob of one step from the records that fill adds, and returns the blob's digest. It returns "" if fill
// adds no record. The same records give the same blob.
func (b *Builder) Blob(fill func(Writer) error) (string, error) {
	before := b.records
	listed, err := b.store(stepType, func(file io.Writer) error {
		packed, err := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
		if err != nil {
			return err
		}
		return errors.Join(fill(Writer{packed, b}), packed.Close())
	})
	if err != nil || b.records == before {
		return "", err
	}
	if !slices.ContainsFunc(b.blobs, func(d v1.Descriptor) bool { return d.Digest == listed.Digest }) {
		b.blobs = append(b.blobs, listed)
	}
	return listed.Digest.String(), nil
}

func (b *Builder) store(kind types.MediaType, fill func(io.Writer) error) (v1.Descriptor, error) {
	file, err := os.Create(b.Dir + "/blob")
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer file.Close()
	hash := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(file, hash), 256<<10)
	if err := errors.Join(fill(out), out.Flush()); err != nil {
		return v1.Descriptor{}, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	digest := v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(hash.Sum(nil))}
	err = errors.Join(err, os.Rename(file.Name(), b.Dir+"/"+digest.Hex))
	return v1.Descriptor{MediaType: kind, Size: size, Digest: digest}, err
}

// Finish returns the artifact with the summary s, signed with key unless key is nil. The artifact can be read for as
// long as b.Dir exists.
func (b *Builder) Finish(s Summary, key ed25519.PrivateKey) (*Artifact, error) {
	layers, parts, err := b.bundle()
	if err != nil {
		return nil, err
	}
	s.Format = firstFormat
	if len(parts) > 0 {
		s.Format = bundledFormat
	}
	s.Steps = slices.Clone(s.Steps)
	for i, step := range s.Steps {
		s.Steps[i].In = parts[step.Blob]
	}
	config, err := b.store(summaryType, func(w io.Writer) error { return json.NewEncoder(w).Encode(s) })
	if err != nil {
		return nil, err
	}
	if len(s.Steps) > mostSteps || config.Size > largestDocument {
		return nil, tooLarge()
	}
	m := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: layers}
	if len(m.Layers) == 0 {
		m.Layers = []v1.Descriptor{config} // some registries want one
	}
	if key != nil {
		m.Annotations = map[string]string{
			keyAnnotation:       base64.StdEncoding.EncodeToString(key.Public().(ed25519.PublicKey)),
			signatureAnnotation: base64.StdEncoding.EncodeToString(ed25519.Sign(key, signed(config))),
		}
	}
	raw, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	return load(raw, directory(b.Dir))
}

type directory string

func (d directory) open(listed v1.Descriptor) (io.ReadCloser, error) {
	return os.Open(string(d) + "/" + listed.Digest.Hex)
}

func (directory) close() {}
