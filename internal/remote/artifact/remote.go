package artifact

import (
	"context"
	"encoding/json"
	"io"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/ws/ws/internal/net/registry"
)

// Push uploads the artifact to a registry: first the blobs that the registry lacks, and then the manifest. It returns
// the total size of the layers that were sent. If the registry takes the manifest only in the standard form, Push
// changes a.Digest to the digest of that form.
func (a *Artifact) Push(ctx context.Context, to name.Reference) (sent int64, _ error) {
	visit := registry.Begin(ctx, to.Context())
	defer visit.Close()
	o := &outgoing{artifact: a, raw: a.raw}
	err := o.write(to, visit)
	if refusesManifest(err) && a.manifest.Config.MediaType == summaryType {
		err = o.writeStandardForm(to, visit)
	}
	if err != nil {
		return 0, visit.Explain(err)
	}
	a.Digest = digestOf(o.raw)
	for _, listed := range a.manifest.Layers {
		if _, isSent := o.opened.Load(listed.Digest); isSent {
			sent += listed.Size
		}
	}
	return sent, nil
}

// outgoing adapts an Artifact to the interface that go-containerregistry uploads.
type outgoing struct {
	artifact *Artifact
	raw      []byte   // the manifest
	config   []byte   // nil if the config blob is the artifact's own
	opened   sync.Map // its keys are the digests of the layers that the registry lacked
}

func (o *outgoing) write(to name.Reference, visit *registry.Visit) error {
	image, err := partial.CompressedToImage(o)
	if err != nil {
		return err
	}
	return remote.Write(to, image, visit.Options()...)
}

func (o *outgoing) writeStandardForm(to name.Reference, visit *registry.Visit) error {
	manifest, config, err := o.artifact.standardForm()
	if err != nil {
		return err
	}
	o.config = config
	if o.raw, err = json.Marshal(manifest); err != nil {
		return err
	}
	return o.write(to, visit)
}

func (o *outgoing) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
func (o *outgoing) RawManifest() ([]byte, error)        { return o.raw, nil }

func (o *outgoing) RawConfigFile() ([]byte, error) {
	if o.config != nil {
		return o.config, nil
	}
	blob, err := o.artifact.open(o.artifact.manifest.Config)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}

func (o *outgoing) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	if digest == o.artifact.summary.Digest {
		return outgoingBlob{o, o.artifact.summary}, nil
	}
	listed, err := o.artifact.layer(digest.String())
	return outgoingBlob{o, listed}, err
}

type outgoingBlob struct {
	of     *outgoing
	listed v1.Descriptor
}

func (b outgoingBlob) Digest() (v1.Hash, error)            { return b.listed.Digest, nil }
func (b outgoingBlob) Size() (int64, error)                { return b.listed.Size, nil }
func (b outgoingBlob) MediaType() (types.MediaType, error) { return b.listed.MediaType, nil }

func (b outgoingBlob) Compressed() (io.ReadCloser, error) {
	b.of.opened.Store(b.listed.Digest, true)
	return b.of.artifact.open(b.listed)
}

// incoming reads an artifact's blobs from a repository in a registry. One puller serves them all, so that there is one
// login, and one token for as long as the token lasts.
type incoming struct {
	visit      *registry.Visit
	puller     *remote.Puller
	repository name.Repository
}

// OpenRemote opens an artifact in a registry. Its steps' blobs are downloaded when they are read.
func OpenRemote(ctx context.Context, from name.Reference) (*Artifact, error) {
	in := incoming{visit: registry.Begin(ctx, from.Context()), repository: from.Context()}
	a, err := in.load(from)
	if err != nil {
		defer in.close()
		return nil, in.visit.Explain(err)
	}
	return a, nil
}

func (in incoming) load(from name.Reference) (_ *Artifact, err error) {
	in.puller, err = remote.NewPuller(in.visit.Options()...)
	if err != nil {
		return nil, err
	}
	top, err := remote.Get(from, in.options()...)
	if err != nil {
		return nil, err
	}
	return load(top.Manifest, in)
}

func (in incoming) options() []remote.Option {
	return append(in.visit.Options(), remote.Reuse(in.puller))
}

func (in incoming) open(listed v1.Descriptor) (io.ReadCloser, error) {
	layer, err := remote.Layer(in.repository.Digest(listed.Digest.String()), in.options()...)
	if err != nil {
		return nil, in.visit.Explain(err)
	}
	blob, err := layer.Compressed()
	if err != nil {
		return nil, in.visit.Explain(err)
	}
	return download{blob, in.visit}, nil
}

func (in incoming) close() { in.visit.Close() }

// download is a blob whose errors are explained.
type download struct {
	io.ReadCloser
	visit *registry.Visit
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err == io.EOF {
		return n, err
	}
	return n, d.visit.Explain(err)
}
