package image

import (
	"archive/tar"
	"bytes"
	"errors"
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
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/testing/hosted"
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
	if _, err := f.cache.Open(f.Context(), reference, nil); err == nil || !strings.Contains(err.Error(), why) {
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
	held, err := f.cache.Open(t.Context(), reference, nil)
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
			{file("a/.wh...")},
		},
		"hard link": {
			{link(tar.TypeLink, "stolen", victim+"/own")},
			{link(tar.TypeSymlink, "out", victim), link(tar.TypeLink, "stolen", "out/own")},
		},
		"is beneath": {
			{link(tar.TypeSymlink, "loop", "loop"), file("loop/planted")},
			{file("a"), file("a/planted")},
		},
		"more than": {{{Name: "huge", Typeflag: tar.TypeReg, Size: largestImage + 1}}},
	} {
		for _, entries := range layers {
			f := newFixture(t)
			f.refused(f.write(f.image(runtime.GOARCH, entries)), why)
		}
	}
}

// open opens an image, and returns the names of all that is not a directory in it.
func (f fixture) open(reference string, isInUse func(string) bool) (held *Held, names string) {
	f.Helper()
	held, err := f.cache.Open(f.Context(), reference, isInUse)
	f.must(err)
	f.Cleanup(held.Close)
	f.must(fsx.Walk(held.Root, func(path string, st fsx.Stat) bool {
		if !st.IsDir() {
			names += " " + path[len(held.Root)+1:]
		}
		return true
	}))
	return held, strings.TrimSpace(names)
}

func TestWhatDockerRunsIsUnpacked(t *testing.T) {
	symlink := func(name, target string) tar.Header { return link(tar.TypeSymlink, name, target) }
	device := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeBlock} }
	moved := layer{file("old/a"), file("old/sub/b"), file("new/a"), file("new/sub/b")}
	for _, c := range []struct {
		lower, upper layer
		want         string
	}{
		{layer{file("a"), file("b")}, layer{device("b"), device("dev/loop0"), link(tar.TypeLink, "c", "b")}, "a"},
		{layer{symlink("var/run", "/run/deep")}, layer{file("var/run/d/a")}, "run/deep/d/a var/run"},
		{layer{symlink("a", "b"), symlink("b", "../c")}, layer{file("a/f")}, "a b c/f"},
		{layer{file("a")}, layer{file("a/f")}, "a/f"},
		{moved, layer{symlink("old", "new"), file("old/.wh.a"), file("old/sub/.wh.b")}, "new/a new/sub/b old"},
		{moved, layer{symlink("old", "/new"), file("old/.wh..wh..opq")}, "new/a new/sub/b old"},
		{moved, layer{file("old/.wh.a"), symlink("old", "new")}, "new/a new/sub/b old"},
		{moved, layer{file("old"), file("old/.wh.a")}, "new/a new/sub/b old"},
		{layer{file("usr/a"), file("usr/b"), symlink("lib", "usr")}, layer{file("lib/.wh.a")}, "lib usr/b"},
	} {
		f := newFixture(t)
		if _, got := f.open(f.write(f.image(runtime.GOARCH, c.lower, c.upper)), nil); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestLinksLeadNowhereButIntoTheImage(t *testing.T) {
	for _, isAbsolute := range []bool{false, true} {
		f := newFixture(t)
		target, inside := "../../../victim", "victim"
		if isAbsolute {
			target, inside = f.dir+"/victim", f.dir[1:]+"/victim"
		}
		lower := layer{link(tar.TypeSymlink, "out", target), link(tar.TypeSymlink, "file", target+"/own")}
		f.must(os.WriteFile(f.dir+"/victim/own", []byte("private"), 0o644))
		held, got := f.open(f.write(f.image(runtime.GOARCH, lower, layer{file("out/.wh.own"), file("out/new")})), nil)
		beside, _ := filepath.Glob(f.dir + "/victim/*")
		if !strings.Contains(got, inside+"/new") || len(beside) != 1 || filepath.Base(beside[0]) != "own" {
			t.Errorf("it holds %s, and left %v", got, beside)
		}
		if read := held.Text("/file") + held.Text("/out/own"); read != "" {
			t.Errorf("it read %q", read)
		}
	}
}

// variants returns an index with an image for each variant of this architecture. Each has a file named after that.
func (f fixture) variants(variants ...string) (index v1.ImageIndex) {
	index = empty.Index
	for _, variant := range variants {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: f.image(runtime.GOARCH, layer{file("for-" + variant)}),
			Descriptor: v1.Descriptor{
				Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH, Variant: variant},
			},
		})
	}
	return index
}

func (f fixture) publish(reference string, index v1.ImageIndex) {
	parsed, err := registry.Parse(reference)
	f.must(err)
	f.must(remote.WriteIndex(parsed, index))
}

func TestTheVariantThatRunsOnMostCPUsIsTaken(t *testing.T) {
	f := newFixture(t)
	host := new(hosted.Proxy).Start(t)
	f.publish(host+"/image", f.variants("v4", "v3", "", "v2"))
	_, err := layout.Write(f.dir+"/layout", f.variants("v4", "v1", "v3"))
	f.must(err)
	for reference, want := range map[string]string{host + "/image": "for-", "oci:" + f.dir + "/layout": "for-v1"} {
		if _, got := f.open(reference, nil); got != want {
			t.Errorf("%s gave %s", reference, got)
		}
	}
	if runtime.GOARCH == "amd64" {
		f.publish(host+"/future", f.variants("v5"))
		newFixture(t).refused(host+"/future", "needs a CPU")
	}
}

func TestARefreshMovesATagForThoseWhoDoNotUseItsImage(t *testing.T) {
	f := newFixture(t)
	reference := new(hosted.Proxy).Start(t) + "/image"
	f.publish(reference, f.variants(""))
	first, _ := f.open(reference, nil)
	f.publish(reference, f.variants("v1"))
	_, cached := f.open(reference, nil)
	held, err := f.cache.Refresh(t.Context(), reference)
	f.must(err)
	held.Close()
	_, fresh := f.open(reference, func(string) bool { return false })
	_, kept := f.open(reference, func(digest string) bool { return digest == first.Digest })
	if cached != "for-" || fresh != "for-v1" || kept != "for-" {
		t.Errorf("cached: %s, fresh: %s, kept: %s", cached, fresh, kept)
	}
}

func TestHomeIsWhatDockerGives(t *testing.T) {
	root := t.TempDir()
	f := newFixture(t)
	f.must(errors.Join(os.Mkdir(root+"/etc", 0o755), os.Mkdir(root+"/root", 0o755), os.Mkdir(root+"/dev", 0o755)))
	const users = "root:x:0:0::/root:/bin/sh\ndev:x:1000:1000::/dev:/bin/sh\nnobody:x:65534:1::/nonexistent:\n"
	f.must(errors.Join(os.WriteFile(root+"/users", []byte(users), 0o644), os.Symlink("/users", root+"/etc/passwd")))
	for _, c := range []struct{ env, user, want string }{
		{"", "", "/root"},
		{"HOME=/opt/app", "dev", "/opt/app"},
		{"HOME=", "dev", "/dev"},
		{"", "1000:50", "/dev"},
		{"", "nobody", ""},
		{"", "4242", ""},
	} {
		held := Held{Root: root, Image: Image{Env: []string{c.env}, User: c.user}}
		if got := held.Home(); got != c.want {
			t.Errorf("%v gave %q", c, got)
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
	usual := registry.Patience
	defer func() { registry.Patience = usual }()
	registry.Patience = 50 * time.Millisecond
	f.refused(listener.Addr().String()+"/some/image", "has been silent")
}
