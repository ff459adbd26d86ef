// Package image turns an OCI image into a directory that can be a task's root.
//
// A reference names an image, either in a registry or, as "oci:DIR", in a directory. A digest is the hash of an image's
// manifest, and HEX is a digest without its "sha256:". All projects share one cache in the state directory:
//
//	HEX/root, HEX/image.json   an image with its layers merged, and its description
//	HEX.part                   an image that is being unpacked, under the lock HEX.making, or being deleted
//	HEX.lock                   a lock that the image's users share
//	names/HASH                 the digest that a registry's reference stands for
//	names/HASH.earlier         those that it stood for before Cache.Refresh
//
// # Invariants
//
//   - The directory HEX exists only when the image is complete, checked against its digests, and on the disk.
//   - An image is deleted only by a process that holds HEX.lock alone.
//   - An image is not trusted: unpacking writes nothing outside HEX.part, and makes no device and no setuid file.
//
// # Example
//
// The first "ws try --image debian:12" finds no file in names/, so Cache.Open asks the registry for the manifest. It
// unpacks the layers into HEX.part, renames that to HEX, and records the name. Later runs find the name, and do not
// contact the registry.
package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/registry"
)

// Cache is the directory in which unpacked images are kept.
type Cache struct {
	Dir string
	// Progress, if set, is called during unpacking with the mebibytes of layers that have been read, and their total.
	Progress func(done, total int)
	// Notify, if set, is told of a wait for a registry.
	Notify func(message string)
}

// Image describes an unpacked image. It is stored as image.json.
type Image struct {
	Reference string   `json:"reference"` // the reference by which the image was first asked for
	Digest    string   `json:"digest"`
	Bytes     int64    `json:"bytes"`
	Env       []string `json:"env"`
	User      string   `json:"user,omitempty"` // whom Docker would run a command as
	// WorkingDir is the image's WORKDIR. It is nil if the image was unpacked by a ws that did not record that, until
	// Refresh adds it.
	WorkingDir *string `json:"workdir"`
}

// Held is an Image that is in use. Collect does not delete it until Close is called.
type Held struct {
	Image
	Root string // the directory with the image's files
	lock *fsx.Lock
}

// Close allows the image to be deleted again.
func (h *Held) Close() { h.lock.Close() }

const digestPrefix = "sha256:"

// Hex returns a digest without the name of its hash.
func Hex(digest string) string { return strings.TrimPrefix(digest, digestPrefix) }

func (c Cache) dirOf(digest string) string { return c.Dir + "/" + Hex(digest) }

// Open returns the image that a reference names, and unpacks it first if necessary. It asks a registry only about a
// reference that the cache does not have. If the reference has stood for several images, and isInUse is not nil, Open
// prefers the latest for which isInUse is true.
func (c Cache) Open(ctx context.Context, reference string, isInUse func(digest string) bool) (*Held, error) {
	if digests := c.digestsOf(reference); len(digests) > 0 {
		chosen := 0
		if len(digests) > 1 && isInUse != nil {
			chosen = max(slices.IndexFunc(digests, isInUse), 0)
		}
		if held, err := c.hold(digests[chosen], nil); err == nil {
			return held, nil
		}
	}
	return c.Refresh(ctx, reference)
}

// Refresh is Open, except that it always asks what the reference stands for now. If it fails, the reference keeps its
// image.
func (c Cache) Refresh(ctx context.Context, reference string) (*Held, error) {
	held, err := c.fetch(registry.WithNotice(ctx, c.Notify), reference)
	if err != nil {
		return nil, fmt.Errorf("the image %s: %w", text.Path(reference), err)
	}
	return held, nil
}

func (c Cache) fetch(ctx context.Context, reference string) (*Held, error) {
	source, err := find(ctx, reference)
	if err != nil {
		return nil, err
	}
	defer source.close()
	if err := errors.Join(os.MkdirAll(fsx.Parent(c.Dir), 0o700), os.MkdirAll(c.Dir+"/names", 0o700)); err != nil {
		return nil, err
	}
	held, err := c.hold(source.digest, func() error { return c.make(ctx, source, reference) })
	if err != nil {
		return nil, source.explain(err)
	}
	if held.WorkingDir == nil {
		err = source.explain(c.addWorkingDir(&held.Image, source))
	}
	if err == nil && source.visit != nil {
		err = c.name(reference, source.digest)
	}
	if err != nil {
		held.Close()
		return nil, err
	}
	return held, nil
}

func (c Cache) addWorkingDir(image *Image, from *source) error {
	_, config, err := from.describe()
	if err != nil {
		return err
	}
	image.WorkingDir = &config.Config.WorkingDir
	data, _ := json.Marshal(image) // it has only strings and a number
	return fsx.ReplaceFile(c.dirOf(image.Digest)+"/image.json", data, 0o600, true)
}

// hold opens an image by its digest. If the image is missing, hold first calls supply, unless supply is nil.
func (c Cache) hold(digest string, supply func() error) (*Held, error) {
	lock, err := fsx.OpenLock(c.dirOf(digest) + ".lock")
	if err != nil {
		return nil, err
	}
	held := &Held{Root: c.dirOf(digest) + "/root", lock: lock}
	err = lock.Share()
	if err == nil && supply != nil && !fsx.Probe(held.Root).Exists() {
		err = supply()
	}
	if err == nil {
		held.Image, err = c.describe(digest)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return held, nil
}

func (c Cache) describe(digest string) (image Image, _ error) {
	data, err := os.ReadFile(c.dirOf(digest) + "/image.json")
	if err != nil {
		return image, err
	}
	return image, json.Unmarshal(data, &image)
}

// make unpacks an image, and gives the directory its final name only once it is complete and on the disk.
func (c Cache) make(ctx context.Context, from *source, reference string) error {
	dir := c.dirOf(from.digest)
	making, err := fsx.OpenLock(dir + ".making")
	if err != nil {
		return err
	}
	if err := making.Wait(ctx, fsx.Exclusive, ctx.Err); err != nil {
		return err
	}
	defer making.Close()
	if fsx.Probe(dir).Exists() {
		return nil // another ws has unpacked it meanwhile
	}
	part := dir + ".part"
	defer fsx.RemoveAll(fsx.Disk, part)
	if err := errors.Join(fsx.RemoveAll(fsx.Disk, part), os.MkdirAll(part+"/root", 0o755)); err != nil {
		return err
	}
	config, err := from.unpack(ctx, part+"/root", c.Progress)
	if err != nil {
		return err
	}
	image := Image{Reference: reference, Digest: from.digest, Env: config.Env, User: config.User}
	image.WorkingDir = &config.WorkingDir
	image.Bytes = fsx.Usage(part)
	data, _ := json.Marshal(image) // it has only strings and a number
	if err := errors.Join(os.WriteFile(part+"/image.json", data, 0o600), fsx.Disk.SyncAll(part)); err != nil {
		return err
	}
	return os.Rename(part, dir)
}

// digests lists the digest of every image that has ever been opened, whether or not it is still there.
func (c Cache) digests() (digests []string) {
	names, _ := fsx.Disk.ReadDir(c.Dir) // then there are none
	for _, name := range names {
		if hex, isLock := strings.CutSuffix(name, ".lock"); isLock {
			digests = append(digests, digestPrefix+hex)
		}
	}
	return digests
}

// List returns the images in the cache.
func (c Cache) List() (images []Image) {
	for _, digest := range c.digests() {
		if image, err := c.describe(digest); err == nil {
			images = append(images, image)
		}
	}
	return images
}

// Collect deletes the images that are neither held nor needed, and any that were left half unpacked. It returns the
// bytes that it has freed.
func (c Cache) Collect(isNeeded func(digest string) bool) (freed int64, err error) {
	for _, digest := range c.digests() {
		dir := c.dirOf(digest)
		lock, failure := fsx.OpenLock(dir + ".lock")
		if failure != nil {
			return freed, failure
		}
		if lock.Try() {
			// It loses its name first, so that half of it is never taken for the image.
			if fsx.Probe(dir).Exists() && !isNeeded(digest) {
				err = errors.Join(err, fsx.RemoveAll(fsx.Disk, dir+".part"), os.Rename(dir, dir+".part"))
			}
			freed += fsx.Usage(dir + ".part")
			err = errors.Join(err, fsx.RemoveAll(fsx.Disk, dir+".part"))
		}
		lock.Close()
	}
	return freed, err
}
