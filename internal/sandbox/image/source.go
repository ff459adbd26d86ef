package image

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/klauspost/compress/zstd"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/registry"
)

// layoutPrefix starts the reference of an image that is in a directory.
const layoutPrefix = "oci:"

// source is an image that has been found in a registry or a directory, and whose layers have not been read yet.
type source struct {
	image    v1.Image
	digest   string
	listedAs *v1.Platform    // what an index says that the image is for; nil if none does
	visit    *registry.Visit // nil for a directory
}

func refuse(format string, args ...any) error {
	return fault.New(fault.Failed, format, args...).
		Next("nothing of it was kept; use another image, or have this one built again")
}

func find(ctx context.Context, reference string) (*source, error) {
	if dir, isLayout := strings.CutPrefix(reference, layoutPrefix); isLayout {
		return findInLayout(dir)
	}
	parsed, err := registry.Parse(reference)
	if err != nil {
		return nil, err
	}
	visit := registry.Begin(ctx, parsed.Context())
	s, err := findInRegistry(parsed, visit)
	if err != nil {
		defer visit.Close()
		return nil, visit.Explain(err)
	}
	s.visit = visit
	return s, nil
}

func findInRegistry(reference name.Reference, visit *registry.Visit) (*source, error) {
	top, err := remote.Get(reference, visit.Options()...)
	if err != nil {
		return nil, err
	}
	if !top.MediaType.IsIndex() {
		image, err := top.Image()
		return &source{image: image, digest: top.Digest.String()}, err
	}
	index, err := top.ImageIndex()
	if err != nil {
		return nil, err
	}
	found, err := search(index, "", deepestIndex, 1)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, refuse("it has nothing for %s", registry.Platform())
	}
	return found[0], nil
}

// Find returns an image with its layers still packed, so that the caller can build another image on it. The caller must
// call done after the last use of the image.
func Find(ctx context.Context, reference string) (_ v1.Image, done func(), _ error) {
	s, err := find(ctx, reference)
	if err != nil {
		return nil, nil, fmt.Errorf("the image %s: %w", text.Path(reference), err)
	}
	if _, _, err := s.describe(); err != nil {
		defer s.close()
		return nil, nil, fmt.Errorf("the image %s: %w", text.Path(reference), s.explain(err))
	}
	return s.image, s.close, nil
}

func (s *source) close() {
	if s.visit != nil {
		s.visit.Close()
	}
}

func (s *source) explain(err error) error {
	if s.visit == nil {
		return err
	}
	return s.visit.Explain(err)
}

// findInLayout finds the one image that DIR or DIR:TAG names, where DIR is an OCI layout.
func findInLayout(dir string) (*source, error) {
	tag := ""
	if _, err := os.Stat(dir); err != nil && strings.Contains(dir, ":") {
		colon := strings.LastIndexByte(dir, ':')
		dir, tag = dir[:colon], dir[colon+1:]
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, fault.New(fault.Usage, "it is no OCI layout: %w", err).
			Next("name the directory that holds index.json")
	}
	found, err := search(index, tag, deepestIndex, 2)
	switch {
	case err != nil:
		return nil, refuse("%w", err)
	case len(found) == 0:
		return nil, refuse("it has nothing of that name for %s", registry.Platform())
	case len(found) > 1:
		return nil, fault.New(fault.Usage, "it holds %d images", len(found)).Next("name one, as oci:DIR:TAG")
	}
	return found[0], nil
}

// deepestIndex is how many indexes may lie above an image.
const deepestIndex = 3

// search returns an index's images for this machine that have a tag, or any tag if that is "". It stops when it has
// enough, since a registry counts each manifest against its rate limit.
func search(index v1.ImageIndex, tag string, depth, enough int) (found []*source, _ error) {
	listed, err := index.IndexManifest()
	if err != nil || depth == 0 {
		return nil, err
	}
	for _, entry := range candidates(listed.Manifests) {
		if tag != "" && entry.Annotations[nameAnnotation] != tag {
			continue
		}
		if entry.MediaType.IsImage() && entry.Digest.Algorithm == "sha256" {
			image, err := index.Image(entry.Digest)
			if err != nil {
				return nil, err
			}
			found = append(found, &source{image: image, digest: entry.Digest.String(), listedAs: entry.Platform})
		} else if entry.MediaType.IsIndex() {
			inner, err := index.ImageIndex(entry.Digest)
			if err != nil {
				return nil, err
			}
			more, err := search(inner, "", depth-1, enough)
			if err != nil {
				return nil, err
			}
			found = append(found, more...)
		}
		if len(found) >= enough {
			break
		}
	}
	return found, nil
}

func checkDigest(what, wanted string, sum []byte) error {
	if got := fmt.Sprintf("%s%x", digestPrefix, sum); got != wanted {
		return refuse("%s has the wrong digest: %s, and not %s", what, got, wanted)
	}
	return nil
}

// describe returns the image's manifest and configuration, if they match their digests and are for this machine.
func (s *source) describe() (*v1.Manifest, *v1.ConfigFile, error) {
	raw, err := s.image.RawManifest()
	if err != nil {
		return nil, nil, err
	}
	sum := sha256.Sum256(raw)
	if err := checkDigest("its manifest", s.digest, sum[:]); err != nil {
		return nil, nil, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(raw))
	if err != nil || !manifest.Config.MediaType.IsConfig() ||
		manifest.Config.Size < 0 || manifest.Config.Size > largestConfig {
		return nil, nil, refuse("it is not a container image")
	}
	raw, err = s.image.RawConfigFile()
	if err != nil {
		return nil, nil, err
	}
	sum = sha256.Sum256(raw)
	if err := checkDigest("its configuration", manifest.Config.Digest.String(), sum[:]); err != nil {
		return nil, nil, err
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(raw))
	if err != nil {
		return nil, nil, refuse("its configuration can't be read: %w", err)
	}
	if ours := registry.Platform(); config.OS != ours.OS || config.Architecture != ours.Architecture {
		return nil, nil, refuse("it is for the platform %.40q, and this machine is %s",
			config.OS+"/"+config.Architecture, ours)
	}
	return manifest, config, nil
}

// unpack merges the layers into an empty directory, and returns the image's configuration.
func (s *source) unpack(ctx context.Context, dir string, progress func(done, total int)) (*v1.Config, error) {
	manifest, config, err := s.describe()
	if err != nil {
		return nil, err
	}
	if err := checkCPU(s.listedAs, config.Platform()); err != nil {
		return nil, err
	}
	var total, done int64
	for _, layer := range manifest.Layers {
		total += min(max(layer.Size, 0), largestImage+1)
	}
	if total > largestImage {
		return nil, refuse("it is larger than %s", text.Size(largestImage))
	}
	tree, err := openTree(dir)
	if err != nil {
		return nil, err
	}
	defer tree.root.Close()
	advance := func(n int) error {
		done += int64(n)
		if progress != nil {
			progress(int(done>>20), int(total>>20)+1)
		}
		return ctx.Err()
	}
	for _, layer := range manifest.Layers {
		if err := s.unpackLayer(tree, layer, advance); err != nil {
			return nil, err
		}
	}
	config.Config.Env = slices.DeleteFunc(config.Config.Env, func(setting string) bool {
		return strings.IndexByte(setting, '=') <= 0 || strings.Contains(setting, "\x00")
	})
	return &config.Config, nil
}

func (s *source) unpackLayer(into *tree, listed v1.Descriptor, advance func(int) error) error {
	layer, err := s.image.LayerByDigest(listed.Digest)
	if err != nil {
		return err
	}
	blob, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer blob.Close()
	hash := sha256.New()
	passing := io.TeeReader(io.LimitReader(blob, listed.Size), io.MultiWriter(hash, counter(advance)))
	stored := bufio.NewReaderSize(passing, 64<<10)
	archive, err := decompress(stored)
	if err == nil {
		err = into.add(archive)
		archive.Close()
	}
	if _, isRefusal := errors.AsType[*fault.Error](err); isRefusal {
		return err
	}
	// A wrong digest explains whatever else went wrong.
	if _, failure := io.Copy(io.Discard, stored); failure != nil {
		return failure
	}
	if wrong := checkDigest("a layer", listed.Digest.String(), hash.Sum(nil)); wrong != nil {
		return wrong
	}
	return err
}

type counter func(n int) error

func (count counter) Write(p []byte) (int, error) { return len(p), count(len(p)) }

func decompress(stored *bufio.Reader) (io.ReadCloser, error) {
	start, _ := stored.Peek(4) // one that is shorter is no archive either
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return gzip.NewReader(stored)
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		reader, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return reader.IOReadCloser(), nil
	}
	return io.NopCloser(stored), nil
}
