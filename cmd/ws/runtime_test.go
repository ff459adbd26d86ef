package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	runtimeVariable = "WS_TEST_RUNTIME" // has the tasks of a script use that runtime
	debianVariable  = "WS_TEST_DEBIAN"  // names what mmdebstrap has made
)

func configureRuntime(home string) error {
	chosen := os.Getenv(runtimeVariable)
	if chosen == "" {
		return nil
	}
	config := fmt.Appendf(nil, "[sandbox]\nruntime = %q\n", chosen)
	return errors.Join(
		os.MkdirAll(home+"/.config/ws", 0o755),
		os.WriteFile(home+"/.config/ws/config.toml", config, 0o644),
	)
}

// makeImage is the program "make-image DEST TAR…". DEST is oci:DIR, or a reference in a registry.
// Its entrypoint is $ENTRYPOINT, or else one that fails. Its WORKDIR is $WORKDIR.
func makeImage() {
	config := v1.Config{
		Env:        strings.Fields("PATH=/usr/sbin:/usr/bin:/bin FROM=image " + os.Getenv("IMAGE_ENV")),
		Entrypoint: strings.Fields(cmp.Or(os.Getenv("ENTRYPOINT"), "false")),
		WorkingDir: os.Getenv("WORKDIR"),
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		Config:       config,
	})
	must(err)
	for _, path := range os.Args[2:] {
		layer, err := tarball.LayerFromFile(path, tarball.WithCompressedCaching)
		must(err)
		image, err = mutate.AppendLayers(image, layer)
		must(err)
	}
	if dir, isLayout := strings.CutPrefix(os.Args[1], "oci:"); isLayout {
		written, err := layout.Write(dir, empty.Index)
		must(err)
		must(written.AppendImage(image))
		return
	}
	reference, err := name.ParseReference(os.Args[1])
	must(err)
	must(remote.Write(reference, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)))
}
