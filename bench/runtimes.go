package main

import (
	"fmt"
	"os"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeImage makes an OCI layout of a root filesystem.
func writeImage(dir, archive string) error {
	layer, err := tarball.LayerFromFile(archive)
	if err != nil {
		return err
	}
	config := &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		Config:       v1.Config{Env: []string{"PATH=/usr/bin:/bin"}},
	}
	image, err := mutate.ConfigFile(empty.Image, config)
	if err != nil {
		return err
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return err
	}
	written, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	return written.AppendImage(image)
}

func onImage(w *fixture) {
	if *rootArchive == "" {
		fmt.Println("| `try --image` | | | it needs -root | | |")
		return
	}
	w.err = writeImage(w.home+"/image", *rootArchive)
	const ours = "ws try --image oci:$HOME/image true"
	w.sh("git init -q; git init -q ../plain; " + ours)
	cached := comparison{
		work:     "`try --image`, cached",
		ours:     ours,
		repeat:   30,
		baseline: "`ws try true`",
		theirs:   "ws -C ../plain try true",
	}
	w.compare(cached)

	const podman = "podman --storage-driver overlay --cgroup-manager cgroupfs --runtime runc --events-backend none"
	if os.Geteuid() == 0 {
		fmt.Println("| `try --image`, cached | | | rootless podman needs a user other than root | | |")
		return
	}
	if installed("podman") {
		w.sh(podman + " import -q " + *rootArchive + " bench")
		defer w.sh(podman + " system reset -f")
	}
	cached.repeat = 10
	cached.baseline = "rootless `podman run`"
	cached.theirs = podman + ` run --rm --network host -v "$PWD:$PWD" bench true`
	w.compare(cached)
}

func underGVisor(w *fixture) {
	w.sh(`git init -q; mkdir ../bundle; cat > ../bundle/config.json <<END
{"ociVersion": "1.0.0", "root": {"path": "/", "readonly": true}, "process": {"args": ["/bin/true"], "cwd": "/"}}
END`)
	w.compare(comparison{
		work:     "`try --runtime gvisor true`",
		ours:     "ws try --runtime gvisor true",
		repeat:   10,
		baseline: "`runsc run`",
		theirs: "runsc --root ~/runsc --rootless --ignore-cgroups --overlay2=none --network=host " +
			"run --bundle ~/bundle bench",
	})
}
