package artifact

import (
	"errors"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/ws/ws/internal/base/text"
)

// Registries limit the layers of a manifest, so a long history has the blobs of its older steps joined end to end, in
// bundles. What a bundle holds depends only on the steps up to its last. So the next push has the same bundles, and a
// step is sent at most three times: alone, in a small bundle, and in a large one.

// With these numbers, even an artifact of mostSteps steps stays within mostLayers: at worst it has 25 large blobs, 9
// large bundles, 31 small bundles and 31 other blobs.
const (
	mostLayers  = 100
	smallBundle = 32 // blobs
	largeBundle = smallBundle * smallBundle
	largeBlob   = 1 << 20 // bytes; the first mostLarge such blobs stay alone, since sending one again is slow
	mostLarge   = 25
)

// Part says where in a bundle a step's blob is.
type Part struct {
	Bundle string `json:"bundle"` // the bundle's digest
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

// group divides the steps' blobs into the layers of a manifest.
func group(blobs []v1.Descriptor) (layers [][]v1.Descriptor) {
	var rest []v1.Descriptor
	for _, blob := range blobs {
		if len(blobs) <= mostLayers || blob.Size >= largeBlob && len(layers) < mostLarge {
			layers = append(layers, []v1.Descriptor{blob})
		} else {
			rest = append(rest, blob)
		}
	}
	for _, size := range []int{largeBundle, smallBundle, 1} {
		for ; len(rest) >= size; rest = rest[size:] {
			layers = append(layers, rest[:size])
		}
	}
	return layers
}

// bundle returns the layers for the manifest, and the place of each blob that it has put in a bundle, by digest.
func (b *Builder) bundle() (layers []v1.Descriptor, parts map[string]*Part, _ error) {
	parts = map[string]*Part{}
	for _, blobs := range group(b.blobs) {
		if len(blobs) == 1 {
			layers = append(layers, blobs[0])
			continue
		}
		bundle, err := b.store(bundleType, func(w io.Writer) error { return b.join(w, blobs) })
		if err != nil {
			return nil, nil, err
		}
		layers = append(layers, bundle)
		var offset int64
		for _, blob := range blobs {
			parts[blob.Digest.String()] = &Part{Bundle: bundle.Digest.String(), Offset: offset, Size: blob.Size}
			offset += blob.Size
		}
	}
	return layers, parts, nil
}

func (b *Builder) join(w io.Writer, blobs []v1.Descriptor) error {
	for _, listed := range blobs {
		blob, err := directory(b.Dir).open(listed)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, blob)
		if err := errors.Join(err, blob.Close()); err != nil {
			return err
		}
	}
	return nil
}

// spool holds the bundles that have been fetched, so that each is fetched once for all its steps.
type spool struct {
	file    *os.File // it has no name
	size    int64
	bundles map[string]*io.SectionReader
}

// openStep opens a step's blob. The reader's last Read fails unless the blob has the digest that the step gives.
func (a *Artifact) openStep(step Step) (io.ReadCloser, error) {
	if step.In == nil {
		listed, err := a.layer(step.Blob)
		if err != nil {
			return nil, err
		}
		return a.open(listed)
	}
	bundle, err := a.fetchBundle(step.In.Bundle)
	if err != nil {
		return nil, err
	}
	offset, size := step.In.Offset, step.In.Size
	if offset < 0 || size < 0 || size > bundle.Size()-offset {
		return nil, Refuse("a step's blob is not within its bundle")
	}
	return check(io.NopCloser(io.NewSectionReader(bundle, offset, size)), size, step.Blob), nil
}

func (a *Artifact) fetchBundle(digest string) (*io.SectionReader, error) {
	s := &a.spool
	if bundle := s.bundles[digest]; bundle != nil {
		return bundle, nil
	}
	listed, err := a.layer(digest)
	if err != nil {
		return nil, err
	}
	if listed.Size > largestContent-s.size {
		return nil, Refuse("its bundles take more than %s", text.Size(largestContent))
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(a.Scratch, "bundles"); err != nil {
			return nil, err
		}
		_ = os.Remove(s.file.Name()) // or it goes with its directory
		s.bundles = map[string]*io.SectionReader{}
	}
	blob, err := a.open(listed)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	size, err := io.Copy(io.NewOffsetWriter(s.file, s.size), blob)
	if err != nil {
		return nil, err
	}
	s.bundles[digest] = io.NewSectionReader(s.file, s.size, size)
	s.size += size
	return s.bundles[digest], nil
}
