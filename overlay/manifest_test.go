package overlay

import (
	"os"
	"reflect"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

// encoded returns the manifest of entries, after its first line.
func encoded(t testing.TB, s Store, entries []Entry) []byte {
	t.Helper()
	if _, err := s.WriteManifest(s.Dir, entries, nil); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(s.Dir + "/manifest")
	if err != nil {
		t.Fatal(err)
	}
	return data[len(manifestMagic):]
}

// Whatever names a task picks, they come back as they were.
func FuzzManifestRoundTrip(f *testing.F) {
	f.Add("a/\xff\n", "../target", uint8(Opaque|Marked), int64(1)<<40)
	s := Store{Dir: f.TempDir()}
	f.Fuzz(func(t *testing.T, name, target string, flags uint8, time int64) {
		path := "/" + name
		want := []Entry{
			{Path: path, Flags: Flags(flags), After: Version{Mode: fsx.Link | 0o777, Link: target, Mtime: time}},
			{
				Path:   path + "x",
				Before: Version{Unknown: true},
				After:  Version{Mode: fsx.Regular, Source: fsx.Source{Dir: s.Dir + "/layers/x", Rel: path}},
			},
		}
		got, whole := decodeManifest(encoded(t, s, want), s.Dir)
		if !whole || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

// No bytes make the decoder panic or allocate without bound, and it takes no manifest that is cut short.
func FuzzDecodeManifest(f *testing.F) {
	s := Store{Dir: f.TempDir()}
	f.Add(encoded(f, s, []Entry{
		{Path: "/d", After: Version{Mode: fsx.Dir | 0o755}},
		{Path: "/d/f", Before: WithData(0o644, []byte("old")), After: WithData(0o600, []byte("new"))},
	}))
	f.Add([]byte("\xfe\xff\xff\xff\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, whole := decodeManifest(data, s.Dir)
		if !whole {
			return
		}
		if len(entries) > len(data) {
			t.Errorf("%d entries from %d bytes", len(entries), len(data))
		}
		if _, whole := decodeManifest(data[:len(data)-1], s.Dir); whole {
			t.Error("it is whole without its last byte too")
		}
	})
}
