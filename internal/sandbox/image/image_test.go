package image

import (
	"archive/tar"
	"bytes"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/testing/testenv"
)

type layer []tar.Header

func file(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o4755} }

func link(kind byte, name, target string) tar.Header {
	return tar.Header{Name: name, Typeflag: kind, Linkname: target}
}

type fixture struct {
	*testing.T
	dir   string
	cache Cache
}

func newFixture(t *testing.T) fixture {
	f := fixture{T: t, dir: testenv.Dir(t, "")}
	f.cache.Dir = f.dir + "/images"
	f.must(os.MkdirAll(f.dir+"/victim", 0o755))
	f.must(os.WriteFile(f.dir+"/victim/own", nil, 0o644))
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) image(architecture string, layers ...layer) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture})
	f.must(err)
	for _, headers := range layers {
		var data bytes.Buffer
		archive := tar.NewWriter(&data)
		for _, header := range headers {
			f.must(archive.WriteHeader(&header))
		}
		image, err = mutate.AppendLayers(image, static.NewLayer(data.Bytes(), types.OCIUncompressedLayer))
		f.must(err)
	}
	return image
}

func (f fixture) write(images ...v1.Image) string {
	written, err := layout.Write(f.dir+"/layout", empty.Index)
	f.must(err)
	for _, image := range images {
		config, err := image.ConfigFile()
		f.must(err)
		var options []layout.Option
		if len(images) > 1 {
			options = append(options, layout.WithPlatform(*config.Platform()))
		}
		f.must(written.AppendImage(image, options...))
	}
	return layoutPrefix + f.dir + "/layout"
}

// refused wants an error, and nothing written in the cache or beside it.
func (f fixture) refused(reference, why string) {
	f.Helper()
	if _, err := f.cache.Open(f.Context(), reference); err == nil || !strings.Contains(err.Error(), why) {
		f.Errorf("got %v, want %q", err, why)
	}
	left, _ := filepath.Glob(f.cache.Dir + "/*/root")
	beside, _ := filepath.Glob(f.dir + "/victim/*")
	if len(left) > 0 || len(beside) != 1 {
		f.Errorf("it left %v and %v", left, beside)
	}
}

func TestLayersAreMerged(t *testing.T) {
	f := newFixture(t)
	lower := layer{file("gone"), file("opaque/old"), file("opaque/deep/old"), file("usr/lib/a"), file("was-file"),
		link(tar.TypeSymlink, "lib", "/usr/lib"), {Name: "dev/null", Typeflag: tar.TypeChar}}
	upper := layer{file(".wh.gone"), file("opaque/deep/new"), file("opaque/.wh..wh..opq"), file("lib/b"),
		link(tar.TypeLink, "/hard", "lib/a"), {Name: "was-file", Typeflag: tar.TypeDir}}
	reference := f.write(f.image("mips", layer{file("wrong")}), f.image(runtime.GOARCH, lower, upper))
	held, err := f.cache.Open(t.Context(), reference)
	f.must(err)
	var names []string
	f.must(fsx.Walk(held.Root, func(path string, st fsx.Stat) bool {
		if st.Mode&0o4000 != 0 {
			t.Errorf("%s is setuid", path)
		}
		names = append(names, path[len(held.Root)+1:])
		return true
	}))
	const want = "dev hard lib opaque opaque/deep opaque/deep/new usr usr/lib usr/lib/a usr/lib/b was-file"
	if got := strings.Join(names, " "); got != want {
		t.Errorf("it holds %s", got)
	}

	unneeded := func(string) bool { return false }
	_, err = f.cache.Collect(unneeded)
	if err != nil || len(f.cache.List()) != 1 {
		t.Errorf("an image that is held was collected: %v", err)
	}
	held.Close()
	_, err = f.cache.Collect(unneeded)
	if err != nil || len(f.cache.List()) != 0 {
		t.Errorf("an image that nothing needs is still there: %v", err)
	}
}

func TestHostileEntriesAreRefused(t *testing.T) {
	const victim = "../../../victim" // from the directory that is being unpacked
	for why, layers := range map[string][]layer{
		"leads out": {
			{file(victim + "/planted")},
			{link(tar.TypeSymlink, "out", victim), file("out/planted")},
			{link(tar.TypeSymlink, "out", "VICTIM"), file("out/planted")},
			{link(tar.TypeSymlink, "out", "VICTIM"), file("out/.wh.own")},
			{link(tar.TypeSymlink, "loop", "loop"), file("loop/planted")},
			{file("a/.wh...")},
		},
		"hard link": {
			{link(tar.TypeLink, "stolen", victim+"/own")},
			{link(tar.TypeSymlink, "out", victim), link(tar.TypeLink, "stolen", "out/own")},
		},
		"device":    {{{Name: "dev/sda", Typeflag: tar.TypeBlock}}, {{Name: "etc/x", Typeflag: tar.TypeChar}}},
		"more than": {{{Name: "huge", Typeflag: tar.TypeReg, Size: largestImage + 1}}},
	} {
		for _, entries := range layers {
			f := newFixture(t)
			entries[0].Linkname = strings.Replace(entries[0].Linkname, "VICTIM", f.dir+"/victim", 1)
			f.refused(f.write(f.image(runtime.GOARCH, entries)), why)
		}
	}
}

func TestAnotherPlatformIsRefused(t *testing.T) {
	f := newFixture(t)
	f.refused(f.write(f.image("mips", layer{file("a")})), "linux/mips")
}

func TestEveryBlobIsCheckedByItsDigest(t *testing.T) {
	f := newFixture(t)
	reference := f.write(f.image(runtime.GOARCH, layer{file("a")}))
	blobs, _ := filepath.Glob(f.dir + "/layout/blobs/sha256/*")
	if len(blobs) != 3 {
		t.Fatalf("the blobs are %v", blobs)
	}
	for _, path := range blobs {
		data, err := os.ReadFile(path)
		f.must(err)
		f.must(os.WriteFile(path, append([]byte(" "), data...), 0o644))
		f.refused(reference, "wrong digest")
		f.must(os.WriteFile(path, data, 0o644))
	}
}

func TestASilentRegistryIsGivenUp(t *testing.T) {
	f := newFixture(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer listener.Close()
	registry.Patience = 50 * time.Millisecond
	f.refused(listener.Addr().String()+"/some/image", "has been silent")
}
