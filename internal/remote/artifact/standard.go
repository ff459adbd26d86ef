package artifact

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Some registries, such as GitLab's, take only the media types that they know. For those an artifact has a second
// manifest, in the standard form: that of a container image, with the summary as its first layer. The blobs and the
// signature are the same in both forms.

// summaryAnnotation marks a manifest in the standard form, and holds the summary's digest.
const summaryAnnotation = "dev.ws.summary"

// summaryOf returns the descriptor of the summary in a manifest of either form, and whether there is one.
func summaryOf(m v1.Manifest) (v1.Descriptor, bool) {
	if m.Config.MediaType == summaryType {
		return m.Config, true
	}
	if len(m.Layers) > 0 && m.Layers[0].Digest.String() == m.Annotations[summaryAnnotation] {
		return m.Layers[0], true
	}
	return v1.Descriptor{}, false
}

// refusesManifest reports whether a registry has taken an artifact's blobs, and refused its manifest. The status says
// no more than that: for an unknown media type, registries have answered with 400, 403, 405, 415 and 500.
func refusesManifest(err error) bool {
	refusal, _ := errors.AsType[*transport.Error](err)
	return refusal != nil && refusal.Request != nil && refusal.StatusCode != http.StatusUnauthorized &&
		refusal.Request.Method == http.MethodPut && strings.Contains(refusal.Request.URL.Path, "/manifests/")
}

// standardForm returns the artifact's manifest in the standard form, and the content of that manifest's config blob.
func (a *Artifact) standardForm() (m v1.Manifest, config []byte, err error) {
	m = a.manifest
	m.Layers = a.listed()
	m.Annotations = map[string]string{summaryAnnotation: a.summary.Digest.String()}
	maps.Copy(m.Annotations, a.manifest.Annotations)
	// Registries parse the configuration. Its platform keeps a container runtime from trying to unpack the layers.
	image := v1.ConfigFile{OS: "unknown", Architecture: "unknown", RootFS: v1.RootFS{Type: "layers"}}
	for i, layer := range m.Layers {
		m.Layers[i].MediaType = types.OCILayer
		image.RootFS.DiffIDs = append(image.RootFS.DiffIDs, layer.Digest)
		image.History = append(image.History, v1.History{CreatedBy: "ws push"})
	}
	if config, err = json.Marshal(image); err != nil {
		return m, nil, err
	}
	m.Config = v1.Descriptor{MediaType: types.OCIConfigJSON, Size: int64(len(config))}
	m.Config.Digest, err = v1.NewHash(digestOf(config))
	return m, config, err
}
