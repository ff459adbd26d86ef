package artifact

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/ws/ws/internal/testing/hosted"
)

// history returns a signed artifact in which step N drops the path N, except that the last repeats the first.
func history(t *testing.T, steps int) *Artifact {
	b := &Builder{Dir: t.TempDir()}
	var s Summary
	for i := range steps {
		blob, err := b.Blob(func(w Writer) error {
			_, err := fmt.Fprintf(w, `{"is":"drop","name":"%d"}`+"\n", i%max(steps-1, 1))
			return errors.Join(err, w.Add(Record{Kind: Git}))
		})
		must(t, err)
		s.Steps = append(s.Steps, Step{Blob: blob})
	}
	a, err := b.Finish(s, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	must(t, err)
	a.Scratch = b.Dir
	t.Cleanup(a.Close)
	return a
}

func dropped(a *Artifact) (names string, err error) {
	for _, step := range a.Summary.Steps {
		err = errors.Join(err, a.Read(step, func(r Record, _ io.Reader) error {
			names += string(r.Name) + " "
			return nil
		}))
	}
	return names, err
}

func reference(t *testing.T, host string) name.Reference {
	parsed, err := name.ParseReference(host + "/team/work:1")
	must(t, err)
	return parsed
}

func TestHostedRegistriesTakeAndReturnAnyHistory(t *testing.T) {
	for _, c := range []struct {
		steps, format int
		isStrict      bool
	}{{0, 1, true}, {3, 1, false}, {3, 1, true}, {140, 2, false}, {140, 2, true}} {
		var downloads atomic.Int32
		proxy := &hosted.Proxy{StandardTypes: c.isStrict, MostLayers: 127}
		proxy.Throttle = func(r *http.Request) (string, bool) {
			if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
				downloads.Add(1)
			}
			return "", false
		}
		place := reference(t, proxy.Start(t))
		sent := history(t, c.steps)
		_, err := sent.Push(t.Context(), place)
		must(t, err)
		got, err := OpenRemote(t.Context(), place.Context().Digest(sent.Digest))
		must(t, err)
		defer got.Close()
		got.Scratch = t.TempDir()
		names, err := dropped(got)
		must(t, err)
		var want string
		for i := range c.steps {
			want += fmt.Sprint(i%(c.steps-1), "  ")
		}
		if _, holds := got.Signer(); names != want || !holds || got.Summary.Format != c.format {
			t.Errorf("%v: format %d, signed: %v, with %s", c, got.Summary.Format, holds, names)
		}
		if isStandard := got.manifest.Config.MediaType != summaryType; isStandard != c.isStrict {
			t.Errorf("%v: its config is %s", c, got.manifest.Config.MediaType)
		}
		if int(downloads.Load()) > len(got.manifest.Layers)+2 {
			t.Errorf("%v: %d downloads", c, downloads.Load())
		}
	}
}

func TestASecondPushDoesNotSendTheBundlesAgain(t *testing.T) {
	place := reference(t, new(hosted.Proxy).Start(t))
	_, err := history(t, 140).Push(t.Context(), place)
	must(t, err)
	longer := history(t, 141)
	sent, err := longer.Push(t.Context(), place)
	must(t, err)
	if want := longer.manifest.Layers[len(longer.manifest.Layers)-1].Size; sent != want {
		t.Errorf("it sent %d bytes, and the new step has %d", sent, want)
	}
}

func TestARefusalOfBothFormsIsReported(t *testing.T) {
	place := reference(t, (&hosted.Proxy{MostLayers: 1}).Start(t))
	_, err := history(t, 3).Push(t.Context(), place)
	if err == nil || !strings.Contains(err.Error(), "too many layers") {
		t.Errorf("got %v", err)
	}
}

func TestNoHistoryHasTooManyLayers(t *testing.T) {
	blobs := slices.Repeat([]v1.Descriptor{{Size: 1}, {Size: largeBlob}}, mostSteps/2)
	for steps := 1; steps <= mostSteps; steps += 31 {
		layers, held := group(blobs[:steps]), 0
		for _, layer := range layers {
			held += len(layer)
		}
		if len(layers) > mostLayers || held != steps {
			t.Fatalf("%d steps give %d layers, which hold %d", steps, len(layers), held)
		}
	}
}

func TestAWrongPlaceInABundleIsRefused(t *testing.T) {
	a := history(t, 140)
	step, other := a.Summary.Steps[1], *a.Summary.Steps[2].In
	for _, part := range []Part{
		other,
		{other.Bundle, -1, 5},
		{other.Bundle, 0, -1},
		{other.Bundle, 1 << 62, 1 << 62},
		{a.Digest, 0, 5},
	} {
		step.In = &part
		if err := a.Read(step, func(Record, io.Reader) error { return nil }); !errors.Is(err, ErrRefused) {
			t.Errorf("%v gave %v", part, err)
		}
	}
}
